"""Install skills from any source, lock them, and update, roll back or remove them.

Every command first chooses the versions that it wants (`versions`), and hands them to `run`,
which plans each skill (`install`), holds it back (`forecast`) or writes it, and writes the locks.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from collections.abc import Mapping

    from hatch_skill_overlay.installed.places import Places
    from hatch_skill_overlay.installed.skill import InstalledSkill


def originals_after_upgrade(skill: InstalledSkill, places: Places) -> Mapping[str, bytes] | None:
    """Call `originals.after_upgrade`, whose slow imports only a run after an upgrade needs."""
    from hatch_skill_overlay.installing.originals import after_upgrade

    return after_upgrade(skill, places)
