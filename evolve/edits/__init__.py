"""Pure functions that turn a model's reply, or a random draw, into changed files."""

from germline.evolve.edits.answers import last_block, parse_json
from germline.evolve.edits.applying import apply_reply
from germline.evolve.edits.edit import Edit, EditError
from germline.evolve.edits.markers import check_regions, regions
from germline.evolve.edits.replies import REPLY_FORMATS, fence
from germline.evolve.edits.sketching import sketch
from germline.evolve.edits.text import as_text
from germline.evolve.edits.tuning import INITIAL_STEP, adapt_step, can_tune, tune

__all__ = [
    "INITIAL_STEP",
    "REPLY_FORMATS",
    "Edit",
    "EditError",
    "adapt_step",
    "apply_reply",
    "as_text",
    "can_tune",
    "check_regions",
    "fence",
    "last_block",
    "parse_json",
    "regions",
    "sketch",
    "tune",
]
