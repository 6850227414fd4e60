"""Fitting text into prompts and one-line records."""


def clip(text: str, limit: int) -> str:
    """Keep both ends of a long text, since errors come last, and mark the cut."""
    if len(text) <= limit:
        return text
    marker = f"\n[... cut from {len(text):,} characters ...]\n"
    keep = max(0, limit - len(marker))
    return (text[: keep - keep // 2] + marker + text[len(text) - keep // 2 :])[:limit]


def first_line(text: str, limit: int = 200) -> str:
    line = text.strip().partition("\n")[0]
    return line if len(line) <= limit else line[: limit - 1] + "…"
