"""What a skill needs, read from its text: scopes, the tools that meet them, and the evidence."""

from hatch_skill_overlay.govern.needs.declared import needs_of_tool
from hatch_skill_overlay.govern.needs.find import find_needs
from hatch_skill_overlay.govern.needs.intent import ruled_out_by_intent, scopes_of_intent
from hatch_skill_overlay.govern.needs.model import SCOPES, Evidence, Findings, Need

__all__ = [
    "SCOPES",
    "Evidence",
    "Findings",
    "Need",
    "find_needs",
    "needs_of_tool",
    "ruled_out_by_intent",
    "scopes_of_intent",
]
