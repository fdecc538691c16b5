"""The index of the skills, which starts with what needs the user, and the side list like it."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from html import escape
from pathlib import Path

from mkdocs.utils import get_relative_url

from hatch_skill_overlay.diagnostics import Diagnostic, has_errors
from hatch_skill_overlay.document.names import FOR_ALL
from hatch_skill_overlay.document.text import count, estimate_tokens, split_lines
from hatch_skill_overlay.installed.listing import Listing
from hatch_skill_overlay.installed.skill_plan import State
from hatch_skill_overlay.mkdocs.commonmark import Document, PageSection
from hatch_skill_overlay.mkdocs.markup import (
    badge,
    command_html,
    decision_html,
    diagnostics_html,
    link_html,
    pin_badge,
    title_html,
    wrappers_html,
)
from hatch_skill_overlay.mkdocs.preview import Preview
from hatch_skill_overlay.mkdocs.urls import SEARCH_INDEX, Links
from hatch_skill_overlay.mkdocs.view import SkillView
from hatch_skill_overlay.overlay.layers import Layer

_QUIET_STATES = ("", State.UNTOUCHED, State.CURRENT)


class Index:
    """The skills of a preview in groups, the most urgent first."""

    def __init__(self, preview: Preview, site_url: str | None, has_own_theme: bool) -> None:
        self.preview, self._site_url, self.has_own_theme = preview, site_url, has_own_theme
        self.views = list(_with_distinct_folders(preview.views))
        self.listed = [view for view in self.views if view.is_listed]
        self.by_source = defaultdict[Path, list[SkillView]](list)
        """Each skill's views, one for each of its hosts, by the skill's file."""
        for view in self.views:
            self.by_source[view.source].append(view)

    def page_html(self, document: Document) -> str:
        """Return the index page. Our own theme has the search box on every page, so not here."""
        preview, links, views = self.preview, document.links, self.listed
        asked = {each.path for each in preview.renames}
        problems = [*preview.problems, *(d for d in preview.index_only if d.path not in asked)]

        def heading(title: str) -> str:
            anchor = document.unique_id("so-group")
            document.sections.append(PageSection(2, title, anchor))
            return f'<h2 id="{anchor}">{escape(title)}</h2>'

        html = title_html("Skills") + ("" if self.has_own_theme else search_box_html(links))
        html += f'<p class="so-muted">{self._summary_html()}</p>'
        decisions = [(each, view) for view in views for each in view.decisions]
        if number := len(decisions) + len(preview.renames):
            html += heading(count(number, "open decision"))
            for each, view in decisions:
                subject = link_html(links.url_of_uri(view.uri), view.name)
                html += decision_html(each, preview.paths, subject)
            html += "".join(decision_html(each, preview.paths) for each in preview.renames)
        html += diagnostics_html(problems, preview.paths) + self._advice_html()
        html += "".join(_budget_html(each, preview.has_installed) for each in preview.listings)
        for title, members in self._groups().items():
            cards = "".join(self._card_html(view, title, links) for view in members)
            html += f'{heading(title)}<ul class="so-cards">{cards}</ul>'
        if preview.wrappers:
            urls = {w.wrapper.path: links.url_of_uri(v.uri) for v in views for w in v.wrappers}
            html += heading("Pins and grants")
            html += wrappers_html(preview.wrappers, preview.denied, urls, preview.paths)
        if self.has_own_theme and not preview.has_installed:
            command = command_html("skill-overlay preview --installed")
            html += f'<p class="so-invitation">To see your installed skills too, run {command}</p>'
        document.own_html.append(html)
        return html

    def side_list_html(self, current: SkillView | None, links: Links) -> str:
        """Return the links to all skills, in the groups of the index."""
        html = ""
        for title, members in self._groups().items():
            html += f"<p>{escape(title)}</p><ul>"
            for view in members:
                mark = ' aria-current="page"' if current and current.source == view.source else ""
                html += f"<li>{_skill_link_html(view, links, mark)}</li>"
            html += "</ul>"
        return html

    def _groups(self) -> dict[str, list[SkillView]]:
        """Return the skills that need the user, then the changed ones, then each source's."""
        urgent, changed, by_source = [], [], defaultdict(list)
        for view in self.listed:
            if view.decisions or has_errors(self._problems_of(view)):
                urgent.append(view)
            elif view.is_changed:
                changed.append(view)
            else:
                by_source[view.plan.skill.source_name if view.plan else None].append(view)
        # A built site has the team's overlays alone, and its reader may be anybody.
        whose = "Changed by you" if self.preview.paths.is_local else "With overlays"
        groups = {"Needs you": urgent, whose: changed, "This project": by_source.pop(None, [])}
        for source in sorted(by_source, key=lambda name: (not name, str(name).casefold())):
            members = by_source[source]
            version, *others = {_version_of(view) for view in members}
            title = f"{source} {'' if others else version}".strip() if source else "Other skills"
            groups.setdefault(title, []).extend(members)
        return {title: members for title, members in groups.items() if members}

    def _problems_of(self, view: SkillView) -> list[Diagnostic]:
        """Return the skill's problems for all hosts. One that only another host has names it."""
        found = list(view.diagnostics)
        for other in (each for each in self.by_source[view.source] if not each.is_listed):
            own = (each for each in other.diagnostics if each not in view.diagnostics)
            found += (replace(each, message=f"For {other.host}: {each.message}") for each in own)
        return found

    def _summary_html(self) -> str:
        """Count the skills and the changed ones, and name each overlay for all skills once."""
        changed = sum(view.is_changed for view in self.listed)
        html = f"{count(len(self.listed), 'skill')}, {changed} with changes of their own."
        shared = (p for view in self.listed for p in view.overlays if p.parent.name == FOR_ALL)
        for path, number in sorted(Counter(shared).items()):
            name = escape(self.preview.paths.show(path))
            html += f" <code>{name}</code> goes into {count(number, 'skill')}."
        return html

    def _advice_html(self) -> str:
        """Return the next step for the reader, with its command, if there is one."""
        preview = self.preview
        if pending := sum(bool(v.plan and v.plan.state is State.PENDING) for v in self.listed):
            words = f"Your changes to {count(pending, 'skill')} wait for"
            advice = f"{words} {command_html('skill-overlay apply')}"
        elif preview.for_installers:
            command = command_html(f"npx skills add {self._site_url or 'ADDRESS-OF-THIS-SITE'}")
            advice = f"To install these skills, run {command}"
        elif not (self.listed or preview.wrappers or preview.diagnostics):
            advice = f"Start a skill with {command_html('skill-overlay new NAME')}"
            advice += f" or get some with {command_html('skill-overlay install SOURCE')}"
        else:
            return ""
        return f'<p class="so-invitation">{advice}</p>'

    def _card_html(self, view: SkillView, group: str, links: Links) -> str:
        badges = [badge(layer) for layer in view.layers if view.is_changed]
        if view.plan and view.plan.edits:
            badges.insert(0, badge(Layer.EDIT, count(len(view.plan.edits), "edit")))
        badges += [badge("attached")] if view.attached and view.is_changed else []
        if view.standing and view.standing.word not in _QUIET_STATES:
            badges.append(badge(view.standing.colour, view.standing.word))
        badges += map(pin_badge, view.wrappers)
        problems = self._problems_of(view)
        severities = Counter(each.severity for each in problems)
        badges += (badge(name, count(number, name)) for name, number in sorted(severities.items()))
        facts = [each for each in origin_of(view) if each not in group] + size_of(view)
        worst = min(problems, key=lambda each: not each.is_error, default=None)
        problem = worst and f'<p class="so-worst so-{worst.severity}">{escape(worst.message)}</p>'
        link = _skill_link_html(view, links, ' class="so-name"')
        return (
            f'<li class="so-card"><p class="so-facts">{link}'
            f'{"".join(badges)}<span class="so-muted">{escape(" · ".join(facts))}</span></p>'
            f'<p class="so-description">{escape(view.description)}</p>{problem or ""}</li>'
        )


def search_box_html(links: Links) -> str:
    """Return the box that filters the skills, and the list in which our script shows the hits."""
    index = get_relative_url(SEARCH_INDEX, links.page.url)
    return (
        '<div class="so-search" role="search"><input type="search" aria-label="Find a skill"'
        f' placeholder="Find a skill" autocomplete="off" data-so-index="{index}">'
        '<p class="so-muted" role="status"></p><ul class="so-cards so-hits" hidden></ul></div>'
    )


def origin_of(view: SkillView) -> list[str]:
    """Return the name of an installed skill's source and its version, as far as they are known."""
    return list(filter(None, (view.plan.skill.source_name, _version_of(view)))) if view.plan else []


def size_of(view: SkillView) -> list[str]:
    if view.merged is None:
        return []
    text = view.merged.text
    return [count(len(split_lines(text)), "line"), f"about {count(estimate_tokens(text), 'token')}"]


def _with_distinct_folders(views: Iterable[SkillView]) -> Iterator[SkillView]:
    """Yield the views by name. Two skills of one name each need a page to show that error."""
    taken: set[str] = set()
    for view in sorted(views, key=lambda view: view.name):
        while view.site_folder.casefold() in taken:
            view = replace(view, namesakes=view.namesakes + 1)
        taken.add(view.site_folder.casefold())
        yield view


def _budget_html(listing: Listing, has_installed: bool) -> str:
    """Return a meter of how full an agent's list is, which opens to say who is cut and why."""
    used = f"{listing.needed:,} of {listing.budget:,} {listing.unit}"
    used += "" if has_installed else ", with this project's skills alone"
    why = "cut" if listing.needed > listing.budget else "cut by its settings"
    lines, cut = list(listing.describe()), ""
    if listing.cut:
        cut = badge("warning", f"{count(len(listing.cut), 'description')} {why}")
        lines.append(f"Cut: {', '.join(entry.name for entry in listing.cut)}")
    meter = f'<meter value="{listing.needed}" max="{listing.budget}" aria-hidden="true"></meter>'
    words = "".join(f"<p>{escape(line)}</p>" for line in lines)
    summary = f"<summary>{listing.title} {meter} {used} {cut}</summary>"
    return f'<details class="so-budget">{summary}{words}</details>'


def _version_of(view: SkillView) -> str:
    return (view.plan.version or view.plan.skill.version or "") if view.plan else ""


def _skill_link_html(view: SkillView, links: Links, attributes: str) -> str:
    """Return a link with the skill's description, in which our script searches."""
    about = f' data-so-about="{escape(view.description)}"'
    return link_html(links.url_of_uri(view.uri), view.name, attributes + about)
