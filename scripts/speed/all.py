"""Every comparison behind docs/performance.md, one after another. It takes half an hour.

    uv run --group speed python scripts/speed/all.py [--quick] [--keep DIR] [--chart FILE]

Run it on a quiet machine. Each script also runs alone, and has options of its own.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--quick", action="store_true", help="shorter runs, for a first look")
    parser.add_argument("--keep", type=Path, help="where to keep the large run for next time")
    parser.add_argument("--chart", type=Path, help="write the rates as an SVG file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        size = 2000 if options.quick else 100_000
        large = ["--candidates", size, "--keep", options.keep or Path(scratch, "large")]
        chart = ["--chart", options.chart] if options.chart else []
        scripts = [
            ["throughput", *chart, *(["--scale", 0.1, "--rounds", 1] if options.quick else [])],
            ["start_up"],
            ["store"],
            ["store", "--files", 10, 10_000, "--per-folder", 10_000],
            ["scale", *large],
            ["wide_store"],
            ["wide_runs", *large],
        ]
        if not options.quick:
            scripts += [["sample_efficiency"], ["rollouts"], ["service"], ["cluster"]]
        for name, *arguments in scripts:
            print(f"\n# {name}.py", *arguments, flush=True)
            script = Path(__file__).with_name(f"{name}.py")
            subprocess.run([sys.executable, script, *map(str, arguments)], check=True)


if __name__ == "__main__":
    main()
