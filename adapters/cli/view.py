"""`germline view`."""

import asyncio
import os
import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from germline.adapters.cli import terminal
from germline.adapters.cli.commands import Run
from germline.evolve.errors import SetupError
from germline.store import Store
lazy from germline.adapters.viewer.server import serving
lazy from germline.adapters.viewer.single_file import single_file


def main(
    run: Run,
    /,
    *,
    out: Path | None = None,
    force: bool = False,
    port: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=65535))] = 0,
    no_browser: bool = False,
) -> None:
    """Open a page that follows a run, or write it as one file.

    Parameters
    ----------
    run
        The run's folder, or a mirror clone of it.
    out
        Write one HTML file that needs no server, and exit.
    force
        Replace the file if it exists.
    port
        The port to listen on, on loopback (any free one).
    no_browser
        Only print the page's address.
    """
    with Store.open(run, read_only=True) as store:
        if out:
            _write(store, out, force=force)
        else:
            asyncio.run(_serve(store, port, browse=not no_browser and _has_desktop()))


def _write(store: Store, out: Path, *, force: bool) -> None:
    if out.is_dir():
        raise SetupError(f"{out} is a folder; --out needs a file's name, such as {out}/run.html")
    if os.path.lexists(out) and not force:
        raise SetupError(f"{out} exists; choose another name, or add --force to replace it")
    page = single_file(store)
    out.parent.mkdir(parents=True, exist_ok=True)
    with out.open("wb" if force else "xb") as file:
        size = file.write(page.html.encode())
    print(f"Wrote {terminal.argument(out)} ({size / 1e6:.1f} MB). {page.left_out}".strip())


async def _serve(store: Store, port: int, *, browse: bool) -> None:
    async with serving(store, port) as address:
        print(address, flush=True)
        print("Press Ctrl-C to stop the viewer. The run is not affected.", file=sys.stderr)
        if browse:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        await asyncio.Event().wait()


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    hints = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
    return sys.platform == "darwin" or any(map(os.environ.get, hints))
