"""SkillOpt: bounded edits to an agent's skills, each gated on dev."""

from germline.evolve.algorithms.skillopt.algorithm import SkillOpt

__all__ = ["SkillOpt"]
