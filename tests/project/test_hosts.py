"""One source, fitted to each agent."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay import render_skills
from hatch_skill_overlay.document.hosts import HostSettings, fit_text
from tests.support import skill_text

CAREFUL = """\
---
name: careful
hooks:
  PreToolUse:
    - command: ~/.claude/skills/check

# Why it is there.
description: 'Be careful.'   # Stays.
allowed-tools: [Bash]
disable-model-invocation: true
---

See ~/.claude/skills and CLAUDE.md.
"""
CODEX = """
[hosts.codex]
drop-keys = ["hooks", "allowed-tools", "disable-model-invocation"]
replace = { "~/.claude" = "A", "~/.claude/skills" = "CLAUDE.md", "CLAUDE.md" = "AGENTS.md" }
"""
POLICY = "agents/openai.yaml"
MANUAL = b"policy:\n  allow_implicit_invocation: false\n"


def skill(name="careful", host="codex", **options):
    result = render_skills(host=host, **options)
    assert result.ok, result.diagnostics
    return result.skills[name]


def ids(cli, *arguments, code=0):
    found = json.loads(cli(*arguments, "--json", code=code).stdout)
    return [each["id"] for each in (*found["diagnostics"], *found.get("notes", ()))]


@pytest.fixture
def careful(project):
    project.write("skill-overlay.toml", CODEX)
    return project.write("skills/careful/SKILL.md", CAREFUL)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["", ".tmpl"])
def test_keys_go_and_words_change_in_one_pass_and_all_else_keeps_its_bytes(project, end, ending):
    project.write("skill-overlay.toml", CODEX)
    project.write(f"skills/careful/SKILL.md{ending}", CAREFUL.replace("\n", end))
    project.write(f"skills/careful/run.sh{ending}", "cat CLAUDE.md\n")
    project.write("skills/careful/data.bin", b"\0CLAUDE.md")
    text = "---\nname: careful\n\n# Why it is there.\ndescription: 'Be careful.'   # Stays.\n---\n"
    assert skill().files == {
        "SKILL.md": f"{text}\nSee CLAUDE.md and AGENTS.md.\n".replace("\n", end).encode(),
        "run.sh": b"cat AGENTS.md\n",
        "data.bin": b"\0CLAUDE.md",
        POLICY: MANUAL,
    }
    assert skill(host="claude").text == CAREFUL.replace("\n", end)


def test_the_users_text_files_and_variables_are_never_replaced(careful, project):
    project.template(body="Read CLAUDE.md, then {{ doc }}.\n")
    header = "---\nvariables: {doc: my/CLAUDE.md}\nset: {model: CLAUDE.md, hooks: x}\n---\n"
    project.overlay(f"{header}Our CLAUDE.md.\n")
    project.write(".claude/skills/qa/SKILL.local/own.md", "CLAUDE.md")
    qa = skill("qa")
    assert all(w in qa.text for w in ("AGENTS.md, then my/CLAUDE.md", "Our CLAUDE", "l: CLAUDE"))
    assert (qa.files["own.md"], "hooks" in qa.text) == (b"CLAUDE.md", False)


def test_blame_keeps_the_sources_lines_and_tells_what_the_host_changed(careful, cli):
    shown = json.loads(cli("show", "careful", "--host=codex", "--blame", "--json").stdout)
    assert [line["number"] for line in shown["lines"]] == [1, 2, 6, 7, 8, 11, 12, 13]
    text = cli("show", "careful", "--host=codex", "--blame").stdout
    assert all(w in text for w in ("drops the key 'hooks'", "by 'AGENTS.md' in line 8", POLICY))


@given(st.text("ab\n"), st.dictionaries(st.text("ab\n", min_size=1), st.text("b\n"), max_size=3))
def test_each_fitted_line_has_an_origin_and_they_keep_their_order(text, pairs):
    if fitted := fit_text(f"{text}.", HostSettings(replace=pairs), is_skill=False):
        assert len(fitted.numbers) == len(fitted.text.splitlines())
        assert list(fitted.numbers) == sorted(fitted.numbers)


def test_a_hosts_variables_lie_between_the_projects_and_the_callers(project, cli):
    project.write("skill-overlay.toml", "hosts.codex.variables.a = 'host'\nvariables.a = 'own'")
    project.template(body="={{ a }}")
    assert [skill("qa", host).text[-4:] for host in ("claude", "codex")] == ["=own", "host"]
    assert skill("qa", variables={"a": "api"}).text.endswith("=api")
    assert cli("show", "qa", "--host=codex", "--var=a=flag").stdout.endswith("=flag")


@pytest.mark.parametrize("layout", ["flat", "source"])
def test_what_a_host_excludes_is_left_out_and_named(careful, project, cli, layout):
    settings = f'layout = "{layout}"\n{CODEX}exclude = ["skills/careful", "*.sh"]'
    project.write("skill-overlay.toml", settings)
    project.template()
    project.write("skills/qa/run.sh", "")
    assert ids(cli, "build", "--host=claude", "--host=codex") == ["host.excluded"]
    made = sorted(p.parent.name + p.suffix for p in (project / "build/skills/codex").rglob("*.*"))
    assert made == ["qa.md"]
    assert list((project / "build/skills/claude").rglob("run.sh"))
    assert ids(cli, "show", "careful", "--host=codex", code=1) == ["skill.unknown"]
    assert "host.excluded" in ids(cli, "install", ".", "--host=codex")


def test_a_warm_build_follows_the_table(careful, project, cli):
    def built():
        cli("build", "--host=codex")
        return project.read("build/skills/careful/SKILL.md")

    first = built()
    project.overlay("Ours.\n", "careful")
    assert built().startswith(first)
    assert (project / "build/skills/careful" / POLICY).exists()
    project.write("skill-overlay.toml", CODEX + 'exclude = ["careful"]')
    cli("build", "--host=codex")
    assert not (project / "build/skills/careful").exists()


@pytest.mark.parametrize(
    ("old", "new", "warnings"),
    [
        ("# Look.\ninterface: {name: X}\n", "# Look.\ninterface: {name: X}\npolicy:", 0),
        (
            "policy:\n  products: [codex]\n",
            "  products: [codex]\n  allow_implicit_invocation: f",
            0,
        ),
        ("policy: {allow_implicit_invocation: true}\n", "invocation: false}", 1),
        ("# Nothing yet.", "# Nothing yet.\npolicy:", 0),
        ("a: [", "a: [", 1),
    ],
)
def test_the_policy_joins_a_file_that_is_there(careful, project, old, new, warnings):
    project.write(f"skills/careful/{POLICY}", old)
    assert new in skill().files[POLICY].decode()
    assert [each.id for each in skill().diagnostics] == ["host.policy"] * warnings


def test_a_folder_that_codex_reads_gets_its_policy_and_no_mark(project, cli):
    project.write("plain/careful/SKILL.md", "\ufeff" + CAREFUL)
    cli("install", "plain", "--scope=workspace", "--host=claude", "--host=cursor")
    assert project.read(".agents/skills/careful/SKILL.md") == CAREFUL
    assert project.read(f".agents/skills/careful/{POLICY}") == MANUAL.decode()
    assert not (project / ".claude/skills/careful" / POLICY).exists()
    cli("install")


def test_hosts_that_share_a_folder_are_told_what_one_of_them_misses(project, cli):
    project.write("plain/qa/SKILL.md", "---\nname: qa\ndescription: Setup: hooks\n---\n")
    project.write("kit/skill-overlay.toml", "")
    project.write("kit/skills/a/SKILL.md.tmpl", skill_text("a", "For {{ host }}.\n"))
    project.write("kit/skills/b/SKILL.md.tmpl", skill_text("b", "For {{ name }}.\n"))
    both = ("--scope=workspace", "--host=codex", "--host=copilot")
    assert (
        "copilot reads the same skills folder as codex, but will not load"
        in cli("install", "plain", *both).output
    )
    assert ids(cli, "install", "kit", *both) == ["host.shared"]


def test_upload_keeps_only_the_keys_that_it_takes(careful, project, cli):
    assert "allowed-tools: [Bash]\n---" in skill(host="upload").text
    assert ids(cli, "check", "--host=upload") == []
    project.write("skills/careful/inner.zip", "")
    assert ids(cli, "check", "--host=upload") == ["upload.rejected"]


def test_a_side_template_that_renders_to_nothing_gives_no_file(project):
    project.template()
    project.write("skills/qa/x.md.tmpl", '{% if host == "claude" %}Text.{% endif %}\n')
    assert ["x.md" in skill("qa", host).files for host in ("claude", "codex")] == [True, False]


def test_a_misspelt_host_is_named(project, cli):
    project.template()
    assert "Did you mean 'codex'?" in cli("build", "--host=codx").output
    project.write("skill-overlay.toml", "[hosts.codx]")
    assert ids(cli, "build", "--host=codx") == []
    assert ids(cli, "build", "--host=codex") == ["host.unknown"]


def test_in_place_says_what_it_cannot_fit(careful, project, cli):
    project.template()
    project.write("skills/qa/guide.md", "CLAUDE.md")
    assert ids(cli, "build", "--in-place", "--host=codex") == ["host.in-place"] * 2
    assert project.read("skills/qa/guide.md") == "CLAUDE.md"


@pytest.mark.parametrize(
    "line", ["drop_keys = []", "drop-keys = 'hooks'", "replace = {'' = 'x'}", "variables.host = 1"]
)
def test_a_fault_in_a_hosts_table_names_its_line(project, line):
    project.write("skill-overlay.toml", f"variables.a = 1\n[hosts.codex]\n{line}\n")
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("settings.invalid", 3)


def test_imported_macros_and_the_frontmatter_reach_the_body_and_its_partials(project, cli):
    project.write("skill-overlay.toml", 'imports = ["macros.md"]')
    project.write("templates/macros.md", "{% macro own() %}<{{ frontmatter.name }}>{% endmacro %}")
    project.write("templates/part.md", "{{ own() }} {{ frontmatter.model | default('none') }}")
    project.template(name="qa", body='{% include "part.md" %} {{ frontmatter.description }}')
    assert skill("qa").text.endswith("<qa> none Use it for qa.")
    assert "macros.md:1" in cli("show", "qa", "--blame").stdout
    project.write("skill-overlay.toml", 'imports = ["macro.md"]')
    assert "Did you mean 'macros.md'?" in cli("build", code=1).output


def test_a_variable_called_frontmatter_stays_the_projects(project):
    project.template(body="{{ frontmatter }}")
    assert skill("qa", variables={"frontmatter": "mine"}).text.endswith("mine")


@pytest.mark.parametrize("tag", ["who | yaml", "who | indent(2)", "who | trim", "[who]"])
def test_a_filter_does_not_expose_the_users_variable(careful, project, tag):
    project.template(body=f"{{{{ {tag} }}}}")
    project.overlay('---\nvariables:\n  who: |\n    Ask "CLAUDE.md"\n    in CLAUDE.md\n---\n')
    assert skill("qa").text.count("CLAUDE.md") == 2


@pytest.mark.parametrize(
    "keys",
    [
        "  description: X\n  hooks: 1",
        "description: X\n? hooks\n: 1",
        "hooks: &d X\ndescription: *d",
        'description: "X\nhooks: y"',
    ],
)
def test_a_key_that_cannot_be_dropped_by_its_lines_is_an_error(careful, project, keys):
    project.write("skills/careful/SKILL.md", f"---\n{keys}\n---\n")
    assert "host.keys" in [each.id for each in render_skills(host="codex").diagnostics]
