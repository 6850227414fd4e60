"""How long Germline takes to start, against importing the libraries that it cannot do without."""

import subprocess
import sys
import time

COMMANDS = {
    "import pygit2, pydantic, yaml": ["-c", "import pygit2, pydantic, yaml"],
    "import germline.store": ["-c", "import germline.store"],
    "germline --help": ["-m", "germline.adapters.cli", "--help"],
}


def seconds(arguments: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    rounds = [[seconds(arguments) for arguments in COMMANDS.values()] for _ in range(15)]
    quickest = [min(times) for times in zip(*rounds, strict=True)]
    for name, best in zip(COMMANDS, quickest, strict=True):
        print(f"{name:<32}{1000 * best:6.0f} ms {best / quickest[0]:6.2f}x")
