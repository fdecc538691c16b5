"""The plugin among other plugins, and under ProperDocs."""

import json
import shutil
import sys

from tests.mkdocs.support import build, configure, get, in_both_themes, serving
from tests.mkdocs.test_build import EXAMPLE
from tests.support import Folder, wait_for

READER = """
import json, jinja2
seen = {}
def on_page_markdown(markdown, page, **_):
    seen[page.url] = [jinja2.Template(markdown).render()]
def on_page_content(html, page, **_):
    seen[page.url] += [page.markdown, html]
def on_post_build(config):
    open("seen.json", "w").write(json.dumps(seen))
"""


@in_both_themes
def test_a_site_in_two_languages_has_the_skills_in_both(project, theme):
    languages = [{"locale": "en", "name": "En", "default": True}, {"locale": "fr", "name": "Fr"}]
    plugins = ["search", "skill-overlay", {"i18n": {"languages": languages}}]
    configure(project, theme, plugins=plugins, site_url="https://example.invalid/")
    project.write("docs/index.md", "# Home\n\n[qa](skills/qa.md)\n")
    project.write("docs/index.fr.md", "# Accueil\n\n[qa](skills/qa.md)\n")
    project.template(body="First words.\n")
    build(project, "--strict")
    for folder, home in {"": "Home", "fr/": "Accueil"}.items():
        assert 'href="skills/qa/"' in project.read(f"site/{folder}index.html")
        page = project.read(f"site/{folder}skills/qa/index.html")
        assert "First words." in page
        assert home in page
    assert (project / "site/.well-known/agent-skills/qa.zip").exists()
    with serving(project) as url:
        project.template(body="Second words.\n")
        wait_for(lambda: all("Second" in get(f"{url}{f}skills/qa/") for f in ("", "fr/")))


def test_other_plugins_get_the_text_once_and_cannot_run_it(project):
    configure(project, hooks=["reader.py"], markdown_extensions=["pymdownx.snippets"])
    project.write("reader.py", READER)
    body = '## Steps\n\nUse `{{ 6 * 7 }}` and {% this.\n\n--8<-- "reader.py"\n'
    project.write("skills/qa/SKILL.md", f"---\nname: qa\ndescription: Use it.\n---\n{body}")
    project.overlay("Run make.\n")
    build(project, "--strict")
    early, markdown, html = json.loads(project.read("seen.json"))["skills/qa/"]
    assert "## Steps" in early
    assert "6 * 7" in early
    assert markdown.startswith(body)
    assert "Run make." in markdown
    assert (html.count("Run make."), html.count("<code>{{ 6 * 7 }}</code>")) == (1, 1)
    assert "jinja2" not in html + project.read("site/skills/qa/index.html")


def test_properdocs_builds_the_example(tmp_path):
    example = Folder(shutil.copytree(EXAMPLE, tmp_path / "example"))
    (example / "mkdocs.yml").rename(example / "properdocs.yml")
    build(example, "--strict", command=[sys.executable, "-m", "properdocs"])
    assert "make test" in example.read("site/skills/qa/index.html")


def test_init_adds_the_plugin_to_the_settings_of_properdocs(project, cli):
    project.template()
    project.write("docs/index.md", "# Home\n")
    project.write("properdocs.yml", "site_name: Ours\nplugins: [search]\n")
    cli("init", "--yes")
    assert not (project / "mkdocs.yml").exists()
    build(project, "--strict", command=[sys.executable, "-m", "properdocs"])
    assert (project / "site/skills/qa/index.html").exists()
