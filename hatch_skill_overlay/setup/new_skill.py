"""Start a skill: from our starter files, or from a `SKILL.md` that exists."""

from __future__ import annotations

from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, error
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.commit import Change, Plan, commit
from hatch_skill_overlay.disk.reader import read_bytes, real_path
from hatch_skill_overlay.document.frontmatter import parse_frontmatter
from hatch_skill_overlay.document.names import SKILL_FILE, SKILL_TEMPLATE, require_valid_name
from hatch_skill_overlay.document.text import decode, read_text, split_lines
from hatch_skill_overlay.installed.for_others import without_personal_layers
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.project.contents import skill_contents
from hatch_skill_overlay.project.finder import skill_at
from hatch_skill_overlay.project.project import Project
from hatch_skill_overlay.project.template_text import escape


def shipped_templates() -> Path:
    """Return our `templates/`, which is inside the package in a wheel, and else beside it."""
    package = Path(__file__).parent.parent
    return (package if reader.is_dir(package / "templates") else package.parent) / "templates"


def create_skill(
    places: Places, name: str, original: Path | None = None
) -> tuple[Path, tuple[Diagnostic, ...]]:
    """Write the new template. Return its path, and a note if personal changes were left out."""
    require_valid_name(name)
    if original:
        # A template gets committed, and ships in an sdist.
        files, notes = without_personal_layers(original, {SKILL_FILE: read_bytes(original)}, places)
        text = escape(decode(files[SKILL_FILE], original))
    else:
        text, notes = read_text(shipped_templates() / "starter" / "skill.md.jinja"), ()
    path = _folder_for_template(places.project, name, original) / SKILL_TEMPLATE
    commit(Plan.of([Change(path, None, text.encode())]))
    return path, notes


def name_in(path: Path) -> str | None:
    """Return the `name` in the skill file's frontmatter."""
    return parse_frontmatter(split_lines(read_text(path))).text("name")


def leaves_files_behind(project: Project, original: Path, template: Path) -> bool:
    """Return whether the original's folder has files that the new skill may need."""
    if real_path(original.parent) == real_path(template.parent) or original.stem.lower() != "skill":
        return False
    return bool(skill_contents(skill_at(original), project.selection, in_project=True).files)


def _folder_for_template(project: Project, name: str, original: Path | None) -> Path:
    """Return the folder for the new template. Raise if another skill has the name."""
    existing = [source for source in project.skills if source.folder.name == name]
    for source in existing:
        # Beside the plain skill that it is made from, the template takes over.
        if original and not source.is_template and real_path(source.file) == real_path(original):
            return source.folder
    folder = project.source / name
    taken = existing[0].file if existing else folder / SKILL_TEMPLATE
    if reader.lexists(taken):
        hint = "Choose another name, or edit that file."
        raise SkillOverlayError(error("skill.exists", f"'{name}' exists already", taken, hint=hint))
    return folder
