"""A content-addressed snapshot store on git: every candidate is a commit, a run is a repository."""

from germline.store.artifacts import Artifacts, Manifest
from germline.store.errors import DraftRefused, MergeConflict, StoreError
from germline.store.files import Changes, File
from germline.store.folders import discard_runtime_files
from germline.store.inbox import Submission
from germline.store.population import Population
from germline.store.records import Records
from germline.store.rules import Access, Rules, Scope
from germline.store.secrets import Secrets
from germline.store.snapshot import Snapshot
from germline.store.store import Store

__all__ = [
    "Access",
    "Artifacts",
    "Changes",
    "DraftRefused",
    "File",
    "Manifest",
    "MergeConflict",
    "Population",
    "Records",
    "Rules",
    "Scope",
    "Secrets",
    "Snapshot",
    "Store",
    "StoreError",
    "Submission",
    "discard_runtime_files",
]
