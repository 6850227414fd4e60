"""Spending more on the operators and models that gain most for their cost."""

from collections.abc import Mapping
from random import Random
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel

from germline.evolve.results import Usage

DECAY = 0.97
"""What an arm's past weighs after each new pull. What works changes as a search matures."""
PRIOR_PULLS = 3.0
EXPLORATION = 0.1
"""The least that an arm keeps of its weight, relative to the best arm."""


class Arm(NamedTuple):
    operator: str
    model: str | None = None

    def __str__(self) -> str:
        return f"{self.operator} {self.model}" if self.model else self.operator


class Tally(BaseModel):
    pulls: float = 0.0
    reward: float = 0.0
    dollars: float = 0.0
    tokens: float = 0.0


class Bandit(BaseModel):
    tallies: dict[str, Tally] = {}
    typical_gain: float = 0.0

    def choose(self, weights: Mapping[Arm, float], random: Random) -> Arm:
        values = self.values(list(weights))
        floor = EXPLORATION * max(values.values())
        chances = [weight * max(values[arm], floor) for arm, weight in weights.items()]
        return random.choices(list(weights), chances)[0]

    def values(self, arms: list[Arm]) -> dict[Arm, float]:
        """Reward per pull over relative cost. An untried arm is taken to be average."""
        tallies = {arm: self.tallies.get(str(arm)) or Tally() for arm in arms}
        pooled = (sum(each.reward for each in tallies.values()) + 0.1) / (
            sum(each.pulls for each in tallies.values()) + 1
        )
        costs = _relative_costs(tallies)
        return {
            arm: (each.reward + PRIOR_PULLS * pooled) / (each.pulls + PRIOR_PULLS) / costs[arm]
            for arm, each in tallies.items()
        }

    def update(self, arm: Arm, gain: float, usage: Usage) -> None:
        """Gains are measured against recent ones, so the score's scale does not matter."""
        reward = 0.0
        if gain > 0:
            self.typical_gain = 0.8 * (self.typical_gain or gain) + 0.2 * gain
            reward = gain / (gain + self.typical_gain)
        past = self.tallies.get(str(arm)) or Tally()
        self.tallies[str(arm)] = Tally(
            pulls=round(DECAY * past.pulls + 1, 4),
            reward=round(DECAY * past.reward + reward, 4),
            dollars=round(DECAY * past.dollars + usage.cost, 8),
            tokens=round(DECAY * past.tokens + usage.input_tokens + usage.output_tokens),
        )


def _relative_costs(tallies: Mapping[Arm, Tally]) -> dict[Arm, float]:
    """In dollars if all that called a model have a price, and otherwise in tokens.

    A free operator counts as average, as it too uses up a generation and an evaluation.
    """
    paid = {arm: each for arm, each in tallies.items() if each.tokens}
    priced = all(each.dollars for each in paid.values())
    costs = {arm: (e.dollars if priced else e.tokens) / e.pulls for arm, e in paid.items()}
    mean = fmean(costs.values()) if costs else 1.0
    return {arm: 0.2 + 0.8 * costs.get(arm, mean) / mean for arm in tallies}
