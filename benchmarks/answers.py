"""Finding the answer in a reply, and the metrics that SQuAD, SearchQA and HotpotQA share."""

import re
import string
from collections import Counter
from collections.abc import Sequence

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_TAG = re.compile(r"<(/?)answer>", re.IGNORECASE)

FINAL_ANSWER = "The answer is the reply's last <answer>...</answer>, or else its last line."
"""How `final_answer` reads a reply, for a benchmark's description."""


def tagged_answer(reply: str) -> str | None:
    """The text of the last <answer>...</answer> pair."""
    answer = opened_at = None
    for tag in _TAG.finditer(reply):
        if not tag[1] and opened_at is None:
            opened_at = tag.end()
        elif tag[1] and opened_at is not None:
            answer, opened_at = reply[opened_at : tag.start()].strip(), None
    return answer


def final_answer(reply: str, lines: int = 1) -> str:
    """The tagged answer, or else the last lines that are not blank."""
    if (tagged := tagged_answer(reply)) is not None:
        return tagged
    return "\n".join([line.strip() for line in reply.splitlines() if line.strip()][-lines:])


def words(text: str) -> list[str]:
    """The official normal form: lower case, with no ASCII punctuation and no articles."""
    return _ARTICLE.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def exact_match(answer: str, accepted: Sequence[str]) -> float:
    return float(words(answer) in map(words, accepted))


def token_f1(answer: str, accepted: Sequence[str]) -> float:
    given = Counter(words(answer))
    return max(_f1(given, Counter(words(each))) for each in accepted)


def _f1(given: Counter[str], expected: Counter[str]) -> float:
    shared = (given & expected).total()
    return 2 * shared / (given.total() + expected.total()) if shared else 0.0


def expected_answers(accepted: Sequence[str]) -> str:
    """Feedback that shows a worker the right answer."""
    label = "Expected answer" if len(accepted) == 1 else "Expected one of"
    return f"{label}: {' | '.join(accepted)}"
