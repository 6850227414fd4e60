"""Easy questions whose answers follow a house style that no question states.

A model knows every answer, yet scores little until its instructions carry the six conventions,
and each of those can be read off a few expected answers.
"""

from calendar import monthrange
from collections.abc import Callable, Iterable, Iterator, Mapping
from random import Random

from germline.benchmarks import answers, graders
from germline.evolve.benchmark import Benchmark
from germline.evolve.results import Task, Trajectory

TASKS_PER_KIND = 200

_GIVEN = [
    "Ada",
    "Ben",
    "Cleo",
    "Dev",
    "Elif",
    "Finn",
    "Gita",
    "Hugo",
    "Ines",
    "Jun",
    "Kofi",
    "Lena",
]
_FAMILY = [
    "Abbott",
    "Baker",
    "Costa",
    "Diaz",
    "Evans",
    "Fischer",
    "Gupta",
    "Haddad",
    "Ito",
    "Novak",
]
_THINGS = ["bell", "candle", "drum", "fan", "hat", "kettle", "lamp", "map", "rope", "spoon", "vase"]
_PLACES = ["bakery", "cinema", "gallery", "library", "market", "museum", "school", "theatre"]
_MONTHS = [
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
]


def _person(random: Random) -> tuple[str, str]:
    """Family name first."""
    given, family = random.sample(_GIVEN, 2), random.sample(_FAMILY, 2)
    things, asked = random.sample(_THINGS, 2), random.randrange(2)
    facts = " ".join(f"{given[n]} {family[n]} owns the {things[n]}." for n in range(2))
    return f"{facts} Who owns the {things[asked]}?", f"{family[asked]}, {given[asked]}"


def _date(random: Random) -> tuple[str, str]:
    """Day, month and year in digits, with dots between."""
    place, year, month = random.choice(_PLACES), random.randint(1950, 2020), random.randint(1, 12)
    day = random.randint(1, monthrange(year, month)[1])
    question = f"The {place} opened on {_MONTHS[month - 1]} {day}, {year}. When did it open?"
    return question, f"{day:02}.{month:02}.{year}"


def _time(random: Random) -> tuple[str, str]:
    """The 24-hour clock, with an h after the hour."""
    place, hour, minute = random.choice(_PLACES), random.randint(1, 11), 5 * random.randrange(12)
    question = f"The {place} closes at {hour}:{minute:02} pm. At what time does it close?"
    return question, f"{hour + 12}h{minute:02}"


def _price(random: Random) -> tuple[str, str]:
    """The currency's code, then the amount with two decimals."""
    first, second = random.sample(_THINGS, 2)
    one, other = random.randint(2, 9), random.randint(2, 9)
    question = f"A {first} costs ${one} and a {second} costs ${other}. What do both cost together?"
    return question, f"USD {one + other}.00"


def _list(random: Random) -> tuple[str, str]:
    """Bare nouns in alphabetical order, with a plus between them."""
    name, things = random.choice(_GIVEN), random.sample(_THINGS, 3)
    question = "{0} packed a {1}, a {2} and a {3}. What did {0} pack?".format(name, *things)
    return question, " + ".join(sorted(things))


def _verdict(random: Random) -> tuple[str, str]:
    """True or false, never yes or no."""
    (one, other), ages = random.sample(_GIVEN, 2), random.sample(range(20, 70), 2)
    question = f"{one} is {ages[0]} and {other} is {ages[1]}. Is {one} older than {other}?"
    return question, str(ages[0] > ages[1]).lower()


KINDS: dict[str, Callable[[Random], tuple[str, str]]] = {
    "person": _person,
    "date": _date,
    "time": _time,
    "price": _price,
    "list": _list,
    "verdict": _verdict,
}


class Puzzles(Benchmark):
    """Generated questions with unstated answer conventions. Needs no download."""

    name = "puzzles"
    primary_metric = "score"
    description = (
        "Each task is an easy question whose answer must be written in a house style that the "
        f"question does not state. {answers.FINAL_ANSWER}"
    )

    def _iter_tasks(self) -> Iterator[Task]:
        for kind, generate in KINDS.items():
            random = Random(kind)
            distinct: dict[str, str] = {}
            while len(distinct) < TASKS_PER_KIND:
                distinct.setdefault(*generate(random))
            for number, (question, answer) in enumerate(distinct.items()):
                yield Task(
                    task_id=f"{kind}-{number}",
                    question=question,
                    ground_truth=answer,
                    metadata={"kind": kind},
                )

    def grade(self, trajectory: Trajectory) -> Mapping[str, float]:
        assert trajectory.task
        answer = graders.plain(answers.final_answer(trajectory.output))
        return {"score": float(answer == graders.plain(trajectory.task.ground_truth))}

    def _grader_parts(self) -> Iterable[object]:
        return [answers, graders]
