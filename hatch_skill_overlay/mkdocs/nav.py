"""Give the skills their place in a `nav` that the user wrote."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hatch_skill_overlay.mkdocs.urls import INDEX, INSTALLED


def with_skills(nav: list[object], folder: str, uris: Sequence[str]) -> list[object]:
    """The `nav` with the skills' section, in the place of an entry for their folder.

    If `nav` names none of our pages, the section comes last.
    """
    installed = [f"{folder}/{uri}" for uri in uris if uri.startswith(INSTALLED)]
    section = [
        {"Overview": f"{folder}/{INDEX}"},
        *(f"{folder}/{uri}" for uri in uris if uri != INDEX and not uri.startswith(INSTALLED)),
        *([{"Installed": installed}] if installed else []),
    ]
    spots = {folder, f"{folder}/"}
    named = set(_targets(nav))
    if named & spots:
        return [_expanded(item, spots, section) for item in nav]
    if named & {f"{folder}/{uri}" for uri in uris}:
        return nav
    return [*nav, {"Skills": section}]


def _targets(item: object) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    elif isinstance(item, dict | list):
        for child in item.values() if isinstance(item, dict) else item:
            yield from _targets(child)


def _expanded(
    item: object, spots: set[str], section: Sequence[object], titled: bool = False
) -> object:
    if isinstance(item, list):
        return [_expanded(child, spots, section) for child in item]
    if isinstance(item, dict):
        return {title: _expanded(child, spots, section, True) for title, child in item.items()}
    if item in spots:
        return section if titled else {"Skills": section}
    return item
