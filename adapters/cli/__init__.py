"""The `germline` command."""

import os
import sys


def main() -> None:
    from germline.adapters.cli.commands import app

    try:
        app()
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        from germline.adapters.cli.terminal import printable
        from germline.evolve.errors import GermlineError
        from germline.store import StoreError

        if not isinstance(error, GermlineError | StoreError | OSError):
            raise
        sys.exit(f"germline: {printable(str(error))}")
