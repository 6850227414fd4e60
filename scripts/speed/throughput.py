"""Candidates per second, side by side with the peers' releases. Start-up is included.

    python scripts/speed/throughput.py [--case NAME]... [--engine NAME]... [--rounds N]

The model is scripted, on loopback. Germline runs on its defaults: confined, a process for each
evaluation, every record kept. Each peer is installed in an environment of its own.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import workload
from environments import DEFAULT_CACHE, install

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))
from support.model_server import ModelServer

PEERS = {
    "shinka": ["shinka-evolve==0.0.7", "numpy", "scipy"],
    "openevolve": ["openevolve==0.4.1"],
    "gepa": ["gepa==0.1.4", "openai"],
}


@dataclass(frozen=True)
class Case:
    candidates: dict[str, int]
    """By engine. ShinkaEvolve gets fewer, which flatters it: it slows as a run grows."""
    evaluator: str = "trivial"
    latency: float = 0.0
    concurrency: int = 2
    rounds: int = 1
    """The engines take turns, and each one's median counts."""


CASES = {
    "instant": Case({"germline": 2000, "gepa": 2000, "openevolve": 2000, "shinka": 200}, rounds=3),
    "short": Case({"germline": 200, "gepa": 200, "openevolve": 200}, rounds=3),
    "scientific": Case({"germline": 2000, "shinka": 16}, evaluator="scientific"),
    "slow-model": Case(
        {"germline": 1000, "gepa": 1000, "openevolve": 1000, "shinka": 64},
        latency=1.0,
        concurrency=32,
    ),
}


def germline(url: str, candidates: int, *flags: str) -> list[str]:
    return [
        *(sys.executable, "-m", "germline.adapters.cli", "run", "task", "--results-dir", "run"),
        *("--model", "scripted", "--base-url", url, "--generations", str(candidates)),
        *("--workers", "2", "--set", "algorithm.operators={diff: 1}", *flags),
    ]


def run(command: list[str], folder: Path) -> tuple[float, float]:
    """Seconds by the clock, and of CPU in all its processes."""
    # No engine sees the user's keys or endpoints, nor looks anything up online.
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "SHINKA_PRICING_MODE": "offline",
    }
    began, before = time.perf_counter(), os.times()
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-2000:]}")
    return time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])


def disk(folder: Path) -> int:
    """Bytes of the blocks in use."""
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def measure(engine: str, case: Case, scale: float, cache: Path) -> dict[str, float]:
    wanted = max(2, round(case.candidates[engine] * scale))
    with (
        tempfile.TemporaryDirectory() as name,
        ModelServer(
            lambda request: workload.answer(request.prompt, request.number),
            case.latency,
            keep=False,
        ) as server,
    ):
        folder = Path(name)
        workload.write_task(folder / "task", case.evaluator)
        if engine == "germline":
            flags = ["--concurrency", str(case.concurrency)] if case.latency else []
            command = germline(server.url, wanted, *flags)
        else:
            python = install(cache, *PEERS[engine]) / "bin/python"
            script = Path(__file__).resolve().with_name("peers.py")
            command = [*map(str, (python, script, engine, server.url, wanted, case.concurrency))]
        seconds, cpu = run(command, folder)
        # A peer is credited with a candidate for every reply, whatever became of it.
        made = server.count
        if engine == "germline":
            made = json.loads((folder / "run/result.json").read_text())["outcomes"]["ok"] - 1
        return {
            "candidates": made,
            "a second": made / seconds,
            "CPU ms each": 1000 * cpu / made,
            "kB each": disk(folder / "run") / made / 1000,
            "of that in git": disk(folder / "run/.git") / made / 1000,
        }


def chart(rates: dict[str, dict[str, float]]) -> str:
    """Bars of candidates per second, each case on its own scale, as SVG."""
    parts, y = [], 6
    for case, by_engine in rates.items():
        parts.append(f'<text x="10" y="{(y := y + 24)}" font-weight="bold">{case}</text>')
        for engine, rate in by_engine.items():
            y, width = y + 22, 400 * rate / max(by_engine.values())
            colour = "#2f6fd0" if engine == "germline" else "#9aa3ad"
            parts += [
                f'<text x="20" y="{y}">{engine}</text>',
                f'<rect x="110" y="{y - 13}" width="{width:.0f}" height="16" fill="{colour}"/>',
                f'<text x="{116 + width:.0f}" y="{y}">{rate:.3g} a second</text>',
            ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="630" height="{y + 16}" font-size="14" '
        'font-family="sans-serif">\n<rect width="100%" height="100%" fill="white"/>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--case", action="append", choices=CASES)
    parser.add_argument("--engine", action="append", choices=["germline", *PEERS])
    parser.add_argument("--scale", type=float, default=1.0, help="shorten or lengthen every run")
    parser.add_argument("--rounds", type=int, help="how often the engines take turns")
    parser.add_argument("--cache", type=Path, default=DEFAULT_CACHE)
    parser.add_argument("--chart", type=Path, help="write the rates as an SVG file")
    options = parser.parse_args()
    rates: dict[str, dict[str, float]] = {}
    # The peers' bytecode is compiled as they are installed, and ours by this.
    measure("germline", CASES["short"], 0, options.cache)
    for name in options.case or CASES:
        engines = [each for each in CASES[name].candidates if each in (options.engine or [each])]
        seen: dict[str, list[float]] = {engine: [] for engine in engines}
        for engine in engines * (options.rounds or CASES[name].rounds):
            figures = measure(engine, CASES[name], options.scale, options.cache)
            seen[engine].append(figures["a second"])
            cells = (f"{value:.4g} {label}" for label, value in figures.items() if value)
            print(f"{name:<11}{engine:<11}{', '.join(cells)}", flush=True)
        rates[name] = {engine: statistics.median(each) for engine, each in seen.items()}
        peers = {engine: rate for engine, rate in rates[name].items() if engine != "germline"}
        if peers and "germline" in engines:
            ratio = rates[name]["germline"] / max(peers.values())
            print(f"{name:<11}{ratio:.2f} times the fastest peer", flush=True)
    if options.chart:
        options.chart.write_text(chart(rates))


if __name__ == "__main__":
    main()
