"""Stop repeating a noisy evaluation once its mean is clearly above or below a threshold."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Any


@dataclass
class EarlyStopDecision:
    should_stop: bool
    prediction: str
    """`beats`, `fails` or `uncertain`."""
    confidence: float
    trials_used: int
    reason: str | None = None


class EarlyStopMethod(ABC):
    """A stopping rule. Evaluators may bring their own."""

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def check(self, scores: list[float], threshold: float) -> EarlyStopDecision: ...

    def reset(self) -> None:
        """Called before the first run."""
        return


class NoEarlyStop(EarlyStopMethod):
    name = "no_early_stop"

    def check(self, scores: list[float], threshold: float) -> EarlyStopDecision:
        return EarlyStopDecision(False, "uncertain", 0.5, len(scores), "this rule never stops")


class _MeanTest(EarlyStopMethod):
    """A rule that looks at how many standard errors the mean lies above the threshold."""

    min_trials: int

    @abstractmethod
    def _judge(self, margin: float, trials: int) -> tuple[str, float]:
        """The prediction and the confidence in it."""

    def check(self, scores: list[float], threshold: float) -> EarlyStopDecision:
        trials = len(scores)
        if trials < max(self.min_trials, 2):
            return EarlyStopDecision(False, "uncertain", 0.5, trials, "too few runs to tell")
        mean = fmean(scores)
        error = math.sqrt(sum((each - mean) ** 2 for each in scores) / (trials - 1) / trials)
        if error < 1e-10:
            prediction, confidence = "beats" if mean > threshold else "fails", 1.0
        else:
            prediction, confidence = self._judge((mean - threshold) / error, trials)
        reason = f"mean {mean:.4g}, standard error {error:.4g}, threshold {threshold:g}"
        return EarlyStopDecision(prediction != "uncertain", prediction, confidence, trials, reason)


@dataclass
class BayesianEarlyStop(_MeanTest):
    """Stops when, under a normal posterior, either answer is less likely than `prob_cutoff`."""

    prob_cutoff: float = 0.05
    min_trials: int = 2

    @property
    def name(self) -> str:
        return f"bayesian_p{self.prob_cutoff}"

    def _judge(self, margin: float, trials: int) -> tuple[str, float]:
        beats = NormalDist().cdf(margin)
        if beats < self.prob_cutoff:
            return "fails", 1 - beats
        return "beats" if beats > 1 - self.prob_cutoff else "uncertain", beats


@dataclass
class ConfidenceIntervalEarlyStop(_MeanTest):
    """Stops when the threshold is outside Student's two-sided interval for the mean."""

    confidence: float = 0.9
    min_trials: int = 3

    @property
    def name(self) -> str:
        return f"ci_{int(self.confidence * 100)}"

    def _judge(self, margin: float, trials: int) -> tuple[str, float]:
        if _student_coverage(abs(margin), trials - 1) > self.confidence:
            return "beats" if margin > 0 else "fails", self.confidence
        return "uncertain", self.confidence


@dataclass
class HybridEarlyStop(_MeanTest):
    """The Bayesian rule, which also gives up when the whole interval is below the threshold."""

    prob_cutoff: float = 0.05
    ci_confidence: float = 0.9
    min_trials: int = 3
    name = "hybrid"

    def _judge(self, margin: float, trials: int) -> tuple[str, float]:
        verdict = ConfidenceIntervalEarlyStop(self.ci_confidence)._judge(margin, trials)
        if verdict[0] == "fails":
            return verdict
        return BayesianEarlyStop(self.prob_cutoff)._judge(margin, trials)


def create_early_stop_method(
    method: str = "none", prob_cutoff: float = 0.05, ci_confidence: float = 0.9, min_trials: int = 3
) -> EarlyStopMethod:
    rules = {
        "none": NoEarlyStop(),
        "bayesian": BayesianEarlyStop(prob_cutoff, min_trials),
        "ci": ConfidenceIntervalEarlyStop(ci_confidence, min_trials),
        "hybrid": HybridEarlyStop(prob_cutoff, ci_confidence, min_trials),
    }
    rules.update(no_early_stop=rules["none"], confidence_interval=rules["ci"])
    if method.lower() not in rules:
        raise ValueError(f"unknown early_stop_method {method!r}; choose from: {', '.join(rules)}")
    return rules[method.lower()]


class Watch:
    """Applies a rule to the scores of one evaluation as they come."""

    def __init__(self, rule: EarlyStopMethod, threshold: float) -> None:
        rule.reset()
        self._rule = rule
        self._threshold = threshold
        self._scores: list[float] = []
        self._decision = EarlyStopDecision(False, "uncertain", 0.0, 0)

    def add(self, score: float | None) -> bool:
        """Say whether to stop. A run without a score changes nothing."""
        if score is not None:
            self._scores.append(score)
            self._decision = self._rule.check(self._scores, self._threshold)
        return self._decision.should_stop

    def report(self, completed: int, requested: int) -> dict[str, Any]:
        return {
            "method": self._rule.name,
            "threshold": self._threshold,
            "triggered": self._decision.should_stop,
            "runs_completed": completed,
            "runs_requested": requested,
            "prediction": self._decision.prediction,
            "confidence": self._decision.confidence,
            "reason": self._decision.reason,
            "scores": self._scores,
        }


def _student_coverage(t: float, freedom: int) -> float:
    """P(|T| < t), by the finite series that holds for whole degrees of freedom."""
    angle = math.atan(t / math.sqrt(freedom))
    odd = freedom % 2
    total, term = 0.0, math.sin(angle) * math.cos(angle) ** odd
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    return (angle + total) * 2 / math.pi if odd else total
