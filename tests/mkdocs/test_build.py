"""What `mkdocs build` publishes, and when it fails."""

import re
import shutil
import sys
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.mkdocs.support import build, configure, in_both_themes, search_entries
from tests.support import Folder, skill_text

EXAMPLE = Path(__file__).parents[2] / "example-project"


@pytest.fixture(autouse=True)
def _site(project):
    configure(project)
    project.template()


def published(project):
    return b"".join(Folder(project / "site").contents().values())


@in_both_themes
def test_personal_text_and_local_paths_stay_out_of_the_site(project, home, theme):
    configure(project, theme)
    home.overlay("## Command\n\nmy-overridden-words\n\n## Mine\n\nmy-own-words\n")
    project.overlay("## Command\n\nour-shared-words\n")
    project.write("docs/SKILL.local.md", "my-stray-words\n")
    build(project, "--strict")

    assert "our-shared-words" in project.read("site/skills/qa/index.html")
    found = [entry for entry in search_entries(project) if "our-shared-words" in entry["text"]]
    assert "skills/qa/#command" in [entry["location"] for entry in found]
    site = published(project)
    for secret in ("my-own", "my-overridden", "my-stray", "~/.claude", str(home.path.parent)):
        assert secret.encode() not in site


def test_the_environment_cannot_ask_for_personal_text(project, home, monkeypatch):
    home.overlay("my-own-words\n")
    monkeypatch.setenv("SKILL_OVERLAY_LAYERS", "workspace,personal")
    assert "holds personal text" not in build(project)
    assert b"my-own-words" not in published(project)
    assert str(home.path).encode() not in published(project)


def test_every_error_is_reported_and_fails_the_build(project):
    project.template(body="{{ missing }}\n")
    project.write("skills/ship/SKILL.md", "---\nname: ship\n")
    log = build(project, code=1)
    assert "skills/qa/SKILL.md.tmpl:6: error: 'missing' is not defined" in log
    assert "skills/ship/SKILL.md:1: error" in log


def test_a_warning_fails_only_a_strict_build(project):
    project.overlay("<!-- before: No such heading -->\n## Ours\n\nText.\n")
    build(project)
    index = project.read("site/skills/index.html")
    assert "1 warning" in index
    assert "No such heading" in index
    assert ".claude/skills/qa/SKILL.local.md:1: warning" in build(project, "--strict", code=1)


def test_advice_shows_on_the_page_and_passes_a_strict_build(project):
    project.template(body="A line.\n" * 600)
    assert "[advice.long]" in build(project, "--strict")
    assert "[advice.long]" in project.read("site/skills/qa/index.html")
    assert re.search(r"605 lines · about 1,?2\d\d tokens", project.read("site/skills/index.html"))


def test_options_move_the_pages_and_override_the_settings(project):
    project.template(body="For {{ host }}.\n")
    project.write("skill-overlay.toml", 'host = "cursor"\n')
    configure(project, options={"path": "agent/all", "host": "codex"})
    build(project, "--strict")
    assert "For codex." in project.read("site/agent/all/qa/index.html")


@pytest.mark.parametrize(
    ("options", "words"),
    [({"paht": "x"}, "Did you mean 'path'?"), ({"path": "../x"}, "'path' cannot be '../x'")],
)
def test_a_wrong_option_is_named_with_its_line(project, options, words):
    configure(project, {"name": "mkdocs"}, options)
    log = build(project, code=1)
    assert "mkdocs.yml:7: error" in log
    assert words in log


def test_a_page_of_the_user_is_never_replaced(project):
    project.write("docs/skills/qa.md", "# Mine\n")
    assert "docs/skills/qa.md: error" in build(project, code=1)


@pytest.mark.parametrize(
    ("nav", "titles"),
    [
        (None, ["Home", "Skills", "Skills", "qa", "ship"]),
        (["index.md"], ["Home", "Skills", "Overview", "qa", "ship"]),
        (["skills", "index.md"], ["Skills", "Overview", "qa", "ship", "Home"]),
        ([{"A": [{"B": "skills/"}]}, "index.md"], ["A", "B", "Overview", "qa", "ship", "Home"]),
        (["index.md", {"Testing": "skills/qa.md"}], ["Home", "Testing"]),
    ],
    ids=["none", "silent", "folder", "nested", "one page"],
)
def test_the_skills_take_their_place_in_the_nav(project, nav, titles):
    project.template("ship")
    project.write("skills/qa/notes.md", "Not in the nav.\n")
    configure(project, {"name": "mkdocs"}, nav=nav)
    build(project, "--strict")
    menu = project.read("site/index.html").partition("<!-- Main navigation -->")[2]
    assert re.findall(r">([^<>]+)</a>", menu.partition("ms-md-auto")[0]) == titles


def test_the_body_is_commonmark_and_its_title_is_not_in_the_contents(project):
    body = "# Quality\n\nA list:\n- one\n\n## A\n\n| x |\n|-|\n\n## A\n\n```py\n# no\nif\n```\n"
    project.write("skills/qa/SKILL.md.tmpl", skill_text(body=body))
    build(project, "--strict")
    html = project.read("site/skills/qa/index.html")
    assert re.findall(r'href="#([\w-]+)" class="nav-link"', html) == ["so-top", "a", "a-1"]
    for piece in ("<li>one</li>", "<th>x</th>", '<span class="so-k">if</span>'):
        assert piece in html


@pytest.mark.parametrize("directory_urls", [True, False])
def test_each_file_of_a_skill_gets_a_working_link(project, directory_urls):
    configure(project, use_directory_urls=directory_urls)
    names = ["README", "index", "index.html", "a#b %20.txt", "sub/README.md", "sub/index.md"]
    for name in names:
        project.write(f"skills/qa/{name}", f"This is {name}.\n")
    build(project, "--strict")
    page = project / f"site/skills/{'qa/index' if directory_urls else 'qa'}.html"
    listing = page.read_text(encoding="utf-8").partition("so-files")[2]
    links = {name: url for url, name in re.findall(r'<li><a href="(.*?)">(.*?)</a>', listing)}
    for name in names:
        target = page.parent / unquote(links[name]) / ("index.html" if directory_urls else "")
        assert f"This is {name}." in target.read_text(encoding="utf-8")


def test_tags_keep_their_own_lines_and_prose_flows(project):
    project.template(body="<rule>\nBe\nbrief.\n</rule>\n")
    build(project)
    html = project.read("site/skills/qa/index.html")
    assert "&lt;rule&gt;<br>\nBe\nbrief.<br>\n&lt;/rule&gt;" in html


def test_the_sites_other_pages_keep_the_themes_options(project):
    project.write("docs/zz/last.md", "# Last\n")
    build(project)
    assert "highlight.min.js" in project.read("site/zz/last/index.html")
    assert "highlight.min.js" not in project.read("site/skills/qa/index.html")


def test_a_missing_extra_says_what_to_install(project):
    code = "import sys; sys.modules['markdown_it'] = None; import mkdocs.__main__ as m; m.cli()"
    log = build(project, code=1, command=[sys.executable, "-c", code])
    assert "pip install markdown-it-py" in log


def test_the_example_builds_strictly(tmp_path):
    example = Folder(shutil.copytree(EXAMPLE, tmp_path / "example"))
    build(example, "--strict")
    assert "make test" in example.read("site/skills/qa/index.html")


def test_a_sites_own_page_about_skills_keeps_its_address(project):
    project.template()
    project.write("docs/skills.md", "# About our skills\n")
    assert "the skills are at agent-skills/" in build(project, "--strict")
    assert "About our skills" in project.read("site/skills/index.html")
    assert (project / "site/agent-skills/qa/index.html").exists()
    project.write("docs/agent-skills/qa.md", "# Mine\n")
    assert "[preview.failed]" in build(project, code=1)


@pytest.mark.parametrize("directory_urls", [True, False])
def test_a_site_without_a_home_page_gets_the_skills_there(project, directory_urls):
    configure(project, options={"path": "agent/all"}, use_directory_urls=directory_urls)
    (project / "docs/index.md").unlink()
    build(project, "--strict")
    url = "agent/all/qa/" if directory_urls else "agent/all/qa.html"
    assert f'href="{url}" class="so-name"' in project.read("site/index.html")


def test_an_error_fails_the_build_before_any_markdown_is_read(project):
    project.template("ship", body="{{ missing }}\n")
    code = "import markdown_it as m; del m.MarkdownIt.parse; import mkdocs.__main__ as m; m.cli()"
    assert "'missing' is not defined" in build(
        project, code=1, command=[sys.executable, "-c", code]
    )
