"""What a skill needs, read from its text: scopes, the tools that meet them, and the evidence."""

from hatch_skill_overlay.pins.needs.declared import needs_of_tool
from hatch_skill_overlay.pins.needs.find import find_needs
from hatch_skill_overlay.pins.needs.intent import Ban, Intent, read_intent
from hatch_skill_overlay.pins.needs.model import SCOPES, Evidence, Need, NeedsFound

__all__ = [
    "SCOPES",
    "Ban",
    "Evidence",
    "Intent",
    "Need",
    "NeedsFound",
    "find_needs",
    "needs_of_tool",
    "read_intent",
]
