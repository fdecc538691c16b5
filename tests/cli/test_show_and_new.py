import os
import subprocess
import sys

from tests.support import skill_text


def test_show_prints_even_an_invalid_skill(cli, project):
    project.write("skills/qa/SKILL.md.tmpl", "---\nNo end for {{ host }}.\n")
    result = cli("show", "qa", code=1)
    assert result.stdout == "---\nNo end for claude.\n"
    assert "[frontmatter.unclosed]" in result.stderr


def test_blame_labels_each_line_and_lists_what_was_overridden(cli, project, home, snapshot):
    project.write("templates/intro.md", "Hello, {{ host }}.\n")
    project.template(body="{% include 'intro.md' %}\n<<USER_OVERLAY>>\n\n## Steps\n")
    project.overlay("## Tests\n\nours\n")
    home.overlay("## Tests\n\nlost\n\n<!-- after: Steps -->\n## Tone\n\nmine\n")
    assert cli("show", "qa", "--blame").stdout == snapshot


def test_output_is_utf8_under_a_c_locale(project):
    project.template(body="“quoted”\r\n")
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for flags in ([], ["--blame"]):
        command = [sys.executable, "-m", "hatch_skill_overlay", "show", "qa", *flags]
        done = subprocess.run(command, env=environment, capture_output=True, check=True)
        assert "“quoted”".encode() in done.stdout


def test_a_new_skill_passes_a_strict_check(cli, project):
    assert cli("new", "code-review").stdout == "wrote skills/code-review/SKILL.md.tmpl\n"
    cli("check", "--strict")
    assert "# Code review\n" in cli("show", "code-review").stdout


def test_new_refuses_a_bad_or_taken_name(cli, project):
    project.write("skills/qa/SKILL.md", skill_text())
    before = project.contents()
    assert "[skill.exists]" in cli("new", "qa", code=1).stderr
    assert "my-skill" in cli("new", "../My Skill", code=1).stderr
    assert project.contents() == before


def test_new_from_renders_to_the_same_bytes(cli, project, home):
    text = skill_text(body="{% if x %}{{ y }}\r\n{% endraw %} ${{ z }} {# c #}")
    cli("new", "qa", "--from", home.write("SKILL.md", text))
    assert cli("show", "qa").stdout_bytes == text.encode()


def test_a_plain_skill_becomes_a_template_where_it_lies(cli, project):
    original = project.write("skills/team/qa/SKILL.md", skill_text())
    project.overlay("ours")
    cli("new", "qa", "--from", original)
    cli("build", "--in-place")
    assert "ours" in project.read("skills/team/qa/SKILL.md")


def test_no_heavy_library_is_imported_until_a_command_needs_it(project):
    code = (
        "import sys, hatch_skill_overlay\n"
        "from hatch_skill_overlay.cli.main import cli\n"
        "cli(['--help'], standalone_mode=False)\n"
        "sys.exit(' '.join({'jinja2', 'yaml', 'markdown_it', 'hatchling'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_new_from_a_built_skill_keeps_personal_text_out_of_the_template(cli, project, home):
    project.template()
    project.overlay("## Tests\nours\n")
    home.overlay("## Tone\nmine\n")
    cli("build")
    result = cli("new", "copy", "--from", "build/skills/qa")
    shared = cli("show", "qa", "--overlays", "workspace").stdout
    assert project.read("skills/copy/SKILL.md.tmpl") == shared
    assert "personal changes are left out" in result.stderr
