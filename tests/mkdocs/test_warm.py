"""A server that has followed many changes serves what a new one would."""

import json
import re
import shutil

import pytest

from tests.mkdocs.support import build, configure, get, in_both_themes, server_log, serving
from tests.support import skill_text, wait_for

SKILL = skill_text("ship", "# Ship\n\nSee [the list](../qa/list.md) and `notes.md`.\n")


def snapshot(url):
    """Each page's own content and contents, and the search entries."""
    entries = json.loads(get(f"{url}search/search_index.json"))["docs"]
    places = {"", *(entry["location"].partition("#")[0] for entry in entries)}
    # Times, versions and the port are the server's own.
    varying = rf"livereload\(\d+, \d+\)|overlay-changes\?\w+|Build Date UTC.*|{re.escape(url)}"
    pages = {place: re.sub(varying, "", get(url + place)) for place in places}
    return pages, sorted(entries, key=str)


def follow(project, url, change):
    """Make the change, and wait until the server has seen a later one."""
    change()
    # The look that finds the first marker may have begun before the change.
    for _ in range(2):
        text = project.read("skills/last/SKILL.md")
        marker = f"marker-{len(text)}-end"
        project.write("skills/last/SKILL.md", f"{text}\n{marker}\n")
        wait_for(lambda marker=marker: marker in get(f"{url}skills/last/"))


def by_rename(project, name, text):
    project.write(f"{name}~", text).replace(project / name)


@pytest.mark.parametrize(
    ("theme", "settings"),
    [("mkdocs", ""), ("material", 'layout = "source"\nhosts.codex.replace = {Run = "Do"}\n')],
    ids=["flat", "tree and hosts"],
)
def test_after_each_kind_of_change_a_warm_server_equals_a_cold_one(project, home, theme, settings):
    configure(project, theme, {"installed": True})
    project.write("skill-overlay.toml", settings + 'variables.word = "one"\n')
    project.template(body='{% include "part.md" %} {{ word }}\n\n## Steps\n\nRun it.\n')
    project.write("templates/part.md", "Start.\n")
    project.write("skills/ship/SKILL.md", SKILL)
    project.write("skills/ship/data.txt", "old\n")
    project.write("skills/last/SKILL.md", skill_text("last"))
    home.write(".claude/skills/lint/SKILL.md", skill_text("lint"))
    rounds = [
        [
            lambda: project.write("skill-overlay.toml", settings + 'variables.word = "two"\n'),
            lambda: home.write(".skill-overlay/overlays/_all/SKILL.local.md", "Be brief.\n"),
            lambda: project.overlay("<!-- remove: Steps -->\n"),
            lambda: project.write("skills/qa/list.md", "A list.\n"),
            lambda: project.write("skills/ship/notes.md", "Notes.\n"),
            lambda: project.write("skills/twin/SKILL.md", skill_text("ship")),
        ],
        [
            lambda: shutil.rmtree(project / "skills/twin"),
            lambda: (project / "skills/qa/list.md").unlink(),
            lambda: home.write(".skill-overlay/overlays/_all/SKILL.local.md", "Be kind.\n"),
            lambda: project.write("templates/part.md", "Begin.\n"),
            lambda: by_rename(project, "skills/ship/data.txt", "new\n"),
            lambda: home.write(".claude/skills/lint/SKILL.md", skill_text("lint", "Upgraded.\n")),
        ],
    ]
    with serving(project) as url:
        seen = [snapshot(url)]
        for changes in rounds:
            for change in changes:
                follow(project, url, change)
                seen.append(snapshot(url))
            with serving(project) as cold:
                assert seen[-1] == snapshot(cold)
    assert "Begin.\ntwo" in seen[-1][0]["skills/qa/"]


@in_both_themes
def test_the_served_search_index_is_the_built_one(project, theme):
    configure(project, theme)
    project.template(body="# QA\n\n## A <b>\n\nText & more.\n")
    project.write("skills/qa/list.md", "A list.\n")
    build(project)
    with serving(project) as url:
        served = json.loads(get(f"{url}search/search_index.json"))
    built = json.loads(project.read("site/search/search_index.json"))
    # MkDocs' own search keeps the title of the index, which has a box of its own.
    built["docs"] = [entry for entry in built["docs"] if entry["location"] != "skills/"]
    assert served == built


def test_a_save_starts_no_build_and_only_pages_that_are_asked_for_are_made(project):
    configure(project, hooks=["count.py"])
    project.write(
        "count.py",
        "def on_post_page(output, page, config):\n"
        "    if 'so-top' in output:\n"
        "        print('made', page.url, flush=True)\n",
    )
    project.template()
    project.write("skills/last/SKILL.md", skill_text("last"))
    with serving(project) as url:
        follow(project, url, lambda: project.template(body="Changed.\n"))
        log = server_log(project).read_text()
        assert "Changed." in get(f"{url}skills/qa")
    assert log.count("Building documentation") == 1
    assert set(re.findall(r"made (\S+)", log)) == {"skills/last/"}


@pytest.mark.parametrize("flag", ["--no-livereload", "--clean", "--dirty"])
def test_mkdocs_other_ways_to_serve_give_whole_pages(project, flag):
    configure(project)
    project.template()
    project.write("skills/last/SKILL.md", skill_text("last"))
    with serving(project, flag) as url:
        assert "Run the tests." in get(f"{url}skills/qa/")
        if flag != "--no-livereload":
            follow(project, url, lambda: project.template(body="Changed.\n"))
            assert "Changed." in get(f"{url}skills/qa/")


def test_a_site_below_a_path_and_without_folder_urls_is_served(project):
    configure(project, site_url="https://example.invalid/kit/", use_directory_urls=False)
    project.template()
    with serving(project) as url:
        assert "Run the tests." in get(f"{url}kit/skills/qa.html")
        assert "Run the tests." in get(f"{url}kit/search/search_index.json")
