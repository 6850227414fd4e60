"""The peers' releases, each in an environment of its own outside the project."""

import subprocess
import sys
from pathlib import Path

DEFAULT_CACHE = Path.home() / ".cache" / "germline-speed"


def install(cache: Path, release: str, *others: str) -> Path:
    environment = cache.resolve() / release.replace("==", "-")
    if not (environment / "installed").exists():
        uv = ["uv", "--quiet"]
        subprocess.run(
            [*uv, "venv", "--clear", "--python", sys.executable, environment], check=True
        )
        options = ["--compile-bytecode", "--python", str(environment)]
        subprocess.run([*uv, "pip", "install", *options, release, *others], check=True)
        (environment / "installed").touch()
    return environment
