"""The `germline` command."""

import gc
import io
import os
import signal
import sys


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Models write more than some locales can show.
        sys.stdout.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # By default, collections take a fifth of the time that imports do.
    try:
        from germline.adapters.cli.commands import app

        app()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except Exception as error:
        from germline.adapters.cli.terminal import printable
        from germline.evolve.errors import GermlineError
        from germline.store import StoreError

        if not isinstance(error, GermlineError | StoreError | OSError):
            raise
        sys.exit(f"germline: {printable(str(error))}")
