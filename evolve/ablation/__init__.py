"""Which of a winner's changes matter, and the smallest patch that keeps its score."""

from germline.evolve.ablation.report import Report
from germline.evolve.ablation.settings import AblationSettings
from germline.evolve.ablation.study import ablate

__all__ = ["AblationSettings", "Report", "ablate"]
