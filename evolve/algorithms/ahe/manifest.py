"""What the worker says of its edit, and how its predictions turned out."""

from collections.abc import Mapping, Sequence, Set
from posixpath import normpath
from typing import Literal

from pydantic import BaseModel, ConfigDict

from germline.evolve.algorithms.replies import Words
from germline.evolve.errors import Refused

Verdict = Literal["HARMFUL", "MIXED", "EFFECTIVE", "PARTIALLY_EFFECTIVE", "INEFFECTIVE"]


class Impact(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)  # A task's id may look like a number.

    fix_tasks: list[str] | None = None
    risk_tasks: list[str] | None = None


class Change(Impact):
    path: Words


class Manifest(BaseModel):
    failure_evidence: list[str]
    root_cause: Words
    targeted_fix: Words
    changes: list[Change] | None = None
    predicted_impact: Impact | None = None

    def covering(self, paths: Sequence[str]) -> Manifest:
        """With each change's predictions filled in. Refused unless it lists exactly these paths."""
        changes, impact = self.changes, self.predicted_impact
        if changes is None and impact:
            changes = [Change(path=path) for path in paths]
        default = impact or Impact()
        changes = [
            Change(
                path=normpath(each.path),
                fix_tasks=_given(each.fix_tasks, default.fix_tasks),
                risk_tasks=_given(each.risk_tasks, default.risk_tasks),
            )
            for each in changes or ()
        ]
        declared = {change.path for change in changes}
        faults = {
            "changed but not in the manifest": set(paths) - declared,
            "in the manifest but not changed": declared - set(paths),
        }
        if found := [f"{fault}: {', '.join(sorted(at))}" for fault, at in faults.items() if at]:
            raise Refused("; ".join(found))
        return self.model_copy(update={"changes": changes, "predicted_impact": None})


class Review(BaseModel):
    """A manifest, held against what happened on train."""

    manifest: Manifest
    fixed: list[str]
    broken: list[str]
    verdicts: list[tuple[str, Verdict]]
    unattributed_regressions: list[str]

    def __str__(self) -> str:
        parts = [f"{path} {verdict}" for path, verdict in self.verdicts]
        if self.unattributed_regressions:
            parts.append(f"unattributed_regressions: {' '.join(self.unattributed_regressions)}")
        return ", ".join(parts)


def review(manifest: Manifest, before: Mapping[str, float], after: Mapping[str, float]) -> Review:
    fixed = {task for task in before if before[task] <= 0 < after[task]}
    broken = {task for task in before if after[task] <= 0 < before[task]}
    changes = manifest.changes or []
    named = {task for c in changes for task in (*(c.fix_tasks or ()), *(c.risk_tasks or ()))}
    return Review(
        manifest=manifest,
        fixed=sorted(fixed),
        broken=sorted(broken),
        verdicts=[(change.path, _verdict(change, fixed, broken)) for change in changes],
        unattributed_regressions=sorted(broken - named),
    )


def _verdict(change: Change, fixed: Set[str], broken: Set[str]) -> Verdict:
    predicted = set(change.fix_tasks or ())
    if not broken.isdisjoint(change.risk_tasks or ()):
        return "MIXED" if predicted & fixed else "HARMFUL"
    if predicted and predicted <= fixed:
        return "EFFECTIVE"
    return "PARTIALLY_EFFECTIVE" if predicted & fixed else "INEFFECTIVE"


def _given(own: list[str] | None, default: list[str] | None) -> list[str]:
    return default or [] if own is None else own
