"""Taking a result out of a run, which is only read.

Each `plan_*` function checks all that it can and returns the writing as a function, so that
several exports happen together or not at all. That function says what it did.
"""

from germline.adapters.export.destinations import Writing
from germline.adapters.export.folders import plan_files, plan_generations
from germline.adapters.export.repository import plan_branch, plan_patch
from germline.adapters.export.table import plan_csv

__all__ = ["Writing", "plan_branch", "plan_csv", "plan_files", "plan_generations", "plan_patch"]
