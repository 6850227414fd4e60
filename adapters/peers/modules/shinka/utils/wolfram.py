"""Finding and calling `wolframscript`, for evaluators of Wolfram Language programs."""

from __future__ import annotations

import os
import shutil


def wolframscript_bin() -> str:
    return os.environ.get("WOLFRAMSCRIPT_BIN", "wolframscript")


def resolve_wolframscript_bin() -> str:
    return shutil.which(wolframscript_bin()) or wolframscript_bin()


def is_wolframscript_available() -> bool:
    return shutil.which(wolframscript_bin()) is not None


def build_wolframscript_argv(args: list[str]) -> list[str]:
    return [resolve_wolframscript_bin(), *args]


def escape_wolfram_string(text: str) -> str:
    return text.translate({ord("\\"): r"\\", ord('"'): r"\""})
