"""Views of the installed skills, from the plan that `apply` would carry out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice, pairwise
from pathlib import Path

from hatch_skill_overlay.diagnostics import Diagnostic
from hatch_skill_overlay.disk import reader
from hatch_skill_overlay.disk.paths import stays_inside
from hatch_skill_overlay.disk.reader import bytes_in, real_path
from hatch_skill_overlay.document.frontmatter import Frontmatter, body_start, parse_frontmatter
from hatch_skill_overlay.document.markdown import relative_links
from hatch_skill_overlay.document.names import SKILL_FILE, is_overlay_name, is_skill_file
from hatch_skill_overlay.document.text import text_in
from hatch_skill_overlay.document.validate import is_markdown
from hatch_skill_overlay.installed.links import target_of
from hatch_skill_overlay.installed.overlays import safest_place
from hatch_skill_overlay.installed.places import Places
from hatch_skill_overlay.installed.skill_plan import SkillPlan
from hatch_skill_overlay.mkdocs.urls import WORD, paths_named
from hatch_skill_overlay.mkdocs.view import (
    Attached,
    EditedStretch,
    Installed,
    Paths,
    SkillView,
    changes_in,
    frontmatter_rows,
    missing_targets,
)
from hatch_skill_overlay.overlay.layers import Layer, LayeredText
from hatch_skill_overlay.overlay.pointer import without_our_marks
from hatch_skill_overlay.overlay.precedence import files_of

_MOST_FILES, _LARGEST_FILE = 50, 200_000


def installed_view(
    plan: SkillPlan, places: Places, paths: Paths, general: tuple[Diagnostic, ...]
) -> SkillView:
    skill, overlays = plan.skill, plan.overlays
    version, outcomes = plan.version or skill.version or "", map(plan.outcome_of, plan.edits)
    facts = Installed(skill.origin, version, plan.state, plan.edits, tuple(outcomes))
    diagnostics = (*general, *plan.diagnostics)
    view = SkillView(skill.name_to_type, paths, skill.file, diagnostics=diagnostics)
    if plan.merged is None:
        return replace(view, installed=facts)
    upstream, lines = without_our_marks(plan.files[0].live.upstream_text), plan.merged.lines
    frontmatter = parse_frontmatter(lines)
    changes = _changes(plan, SKILL_FILE, upstream)
    others = [file.live for file in plan.files[1:]]
    files = _files(plan, plan.merged.text)
    texts = {name: text_in(data) or "" for name, data in files.items() if is_markdown(name)}
    texts[SKILL_FILE] = plan.merged.text
    links = (link for name, text in texts.items() for link in relative_links(text, name))
    layers = () if plan.is_yours else (Layer.PERSONAL, Layer.WORKSPACE)
    return replace(
        view,
        description=frontmatter.text("description") or "",
        frontmatter=frontmatter_rows(frontmatter, lines),
        base=upstream,
        merged=LayeredText(plan.merged.spans),
        overrides=plan.overrides,
        effects=plan.effects,
        files=tuple(files.items()),
        missing=missing_targets(links, *_folders(plan)),
        to_create=tuple(
            (layer, safest_place(skill, places, layer))
            for layer in layers
            if layer is Layer.PERSONAL or places.workspaces
        ),
        installed=replace(
            facts,
            changes=changes,
            file_changes=tuple((f.name, _changes(plan, f.name, f.upstream_text)) for f in others),
            edited_keys=frozenset(_edited_keys(frontmatter, body_start(lines), changes)),
            attached=tuple(Attached(each.layer, each.path, each.text) for each in overlays.beside),
        ),
    )


def _changes(plan: SkillPlan, file: str, upstream: str) -> tuple[EditedStretch, ...]:
    return changes_in(upstream, (result for result in plan.edits if result.edit.file == file))


def _edited_keys(
    frontmatter: Frontmatter, stop: int, changes: tuple[EditedStretch, ...]
) -> Iterator[str]:
    for (key, line), (_, next_line) in pairwise([*frontmatter.key_lines.items(), ("", stop)]):
        if any(not change.added.isdisjoint(range(line, next_line)) for change in changes):
            yield key


def _files(plan: SkillPlan, text: str) -> dict[str, bytes]:
    edited = {file.live.name: file.wanted or file.edited for file in plan.files[1:]}
    edited |= {
        name: file.data
        for name, (_, file) in files_of(plan.overlays.within).items()
        if name in plan.added.names
    }
    return dict(sorted((dict(islice(_named_files(plan, text), _MOST_FILES)) | edited).items()))


def _folders(plan: SkillPlan) -> list[Path]:
    """The skill's folder, and where its `SKILL.md` really lies, if an installer linked that."""
    folder = plan.skill.folder
    file = target_of(folder, SKILL_FILE, plan.links) if SKILL_FILE in plan.links else None
    return list(dict.fromkeys([folder, real_path(file or plan.skill.file).parent]))


def _named_files(plan: SkillPlan, text: str) -> Iterator[tuple[str, bytes]]:
    """The name and content of each file of the skill that its text names.

    The folder may be a whole checkout, so it is never walked.
    """
    folder = plan.skill.folder
    targets = [plan.skill.file, *(target_of(folder, name, plan.links) for name in plan.links)]
    roots = {
        real_path(folder),
        *(p if reader.is_dir(p) else p.parent for p in map(real_path, targets)),
    }
    folders, words = _folders(plan), dict.fromkeys(WORD.findall(text))
    names = (name for word in words for top in folders for name in paths_named(word, top.name))
    linked = (link.target for link in relative_links(text, SKILL_FILE))
    for name in dict.fromkeys([*linked, *names]):
        if "/." in f"/{name}" or not stays_inside(name):
            continue
        path = next(filter(reader.is_file, (top / name for top in folders)), None)
        if path is None or is_skill_file(path.name) or is_overlay_name(path.name):
            continue
        with suppress(OSError):
            is_inside = any(map(real_path(path).is_relative_to, roots))
            if is_inside and reader.status(path).st_size <= _LARGEST_FILE:
                yield name, bytes_in(path)
