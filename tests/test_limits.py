"""Input past a limit is refused with its place, and input just inside it is taken."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest

from hatch_skill_overlay import render_skills
from hatch_skill_overlay.disk.reader import FILE_BYTES, TEXT_BYTES
from hatch_skill_overlay.document.text import read_text
from hatch_skill_overlay.document.yaml_loader import YAML_CHARACTERS, YAML_DEPTH
from hatch_skill_overlay.project import templates
from tests.support import skill_text

needs_memory_limit = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")


@pytest.fixture
def errors(cli):
    def run(*arguments):
        found = json.loads(cli(*(arguments or ["check"]), "--json", code=1).stdout)["diagnostics"]
        return [
            (each["id"], os.path.basename(each["path"]), each["line"])
            for each in found
            if each["severity"] == "error"
        ]

    return run


def doubling(expression):
    return (
        "{% set it = namespace(text='x') %}{% for _ in range(60) %}"
        f"{{% set it.text = {expression} %}}{{% endfor %}}"
    )


@needs_memory_limit
@pytest.mark.parametrize(
    "source",
    [
        "{{ 'x' * 10**12 }}",
        "{{ 10**12 * [1] }}",
        "{{ 'x' * 10**30 }}",
        "{{ '{:>1000000000000}'.format(1) }}",
        "{{ range(99999) | join('x' * 99999) }}",
        "{{ 'x' | center(1000000000000) }}",
        "{{ 'x'.ljust(10**12) }}",
        "{% for _ in range(99999) %}{{ 'x' * 99999 }}{% endfor %}",
        "{% set text %}{% for _ in range(99999) %}{{ 'x' * 99999 }}{% endfor %}{% endset %}",
        "{% macro m(n) %}{{ m(n - 1) * 9 if n else 'x' }}{% endmacro %}{{ m(20) }}",
        doubling("it.text ~ it.text"),
        doubling("it.text + it.text"),
        doubling("[it.text, it.text] | join"),
        doubling("it.text.replace('x', 'x' * 999)"),
        doubling("'%s%s' % (it.text, it.text)"),
        doubling("'{0}{0}'.format(it.text)"),
        "{{ 'x'.encode() * 10**12 }}",
        "{{ 'x' | indent(width=10**12) }}",
        "{% set all = [1] %}{% for _ in range(60) %}{{ all.extend(all) }}{% endfor %}",
        "{% set all, text = [], 'x' * 8000000 %}"
        "{% for _ in range(9999) %}{{ all.append(text[1:]) }}{% endfor %}",
    ],
)
def test_a_template_that_grows_without_bound_is_stopped(project, errors, source):
    project.template(body=f"{source}\n")
    # With no memory left, Python 3.15 may give no traceback, and so no line.
    lines = (6, None) if sys.version_info >= (3, 15) and "{% set text %}" in source else (6,)
    assert errors() in [[("template.limit", "SKILL.md.tmpl", line)] for line in lines]


def test_the_error_that_python_gives_for_a_lost_memory_error_names_the_limit(project):
    def fail():
        raise SystemError("error return without exception set")

    project.template(body="{{ fail() }}\n")
    [found] = render_skills(variables={"fail": fail}).diagnostics
    assert (found.id, found.line) == ("template.limit", 6)


@pytest.mark.parametrize(
    "source",
    [
        "{% set r = range(99999) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}",
        "{% macro m(n) %}{{ m(n - 1) ~ m(n - 1) if n else '' }}{% endmacro %}{{ m(50) }}",
        "{{ 9**(99**9) }}",
        "{{ [1] | slice(10**12) | list }}",
        doubling("[it.text, it.text]") + "{{ it.text }}",
    ],
)
def test_a_template_that_runs_on_is_stopped(project, errors, monkeypatch, source):
    monkeypatch.setattr(templates, "TEMPLATE_SECONDS", 0.2)
    project.template(body=f"{source}\n")
    assert errors() == [("template.limit", "SKILL.md.tmpl", 6)]


@pytest.mark.parametrize(
    "source",
    [
        "{{ ([[0] * 90] * 90000) | sum(start=[]) | length }}",
        "{% for n in range(99999) %}{% include n ~ '.md' ignore missing %}{% endfor %}",
    ],
)
def test_a_step_that_heeds_no_clock_is_stopped_and_costs_no_other_skill(
    project, monkeypatch, source
):
    monkeypatch.setattr(templates, "TEMPLATE_SECONDS", 0.2)
    project.template(body=f"{source}\n")
    project.template("ship", "{{ 6 * 7 }}\n")
    # `mkdocs serve` builds in a thread too.
    with ThreadPoolExecutor() as threads:
        result = threads.submit(render_skills, project.path).result()
    assert [(each.id, each.path.parent.name) for each in result.diagnostics] == [
        ("template.limit", "qa")
    ]
    assert result.skills["ship"].text.endswith("42\n")


def test_a_module_of_the_project_is_not_imported_to_render_it(project):
    project.template(body="{{ 6 * 7 }}\n")
    project.write("jinja2.py", "raise SystemExit")
    command = [sys.executable, "-P", "-m", "hatch_skill_overlay", "show", "qa"]
    assert subprocess.check_output(command).endswith(b"42\n")


def test_a_caller_of_the_api_may_give_python_objects(project):
    project.template(body="{{ double(21) }}\n")
    result = render_skills(project.path, variables={"double": lambda number: 2 * number})
    assert result.skills["qa"].text.endswith("42\n")


@pytest.mark.parametrize(
    "source",
    [
        "{{ 20251225 | center(20) }}",
        "{{ [1, 2, 3] | batch(2, 10**9) | list }}",
        "{{ [1, 2, 3] | slice(2, fill_with=10**9) | list }}",
        "{{ 'a,b'.split(',', 10**9) | join }} {{ 'abc'.find('c', 0, 2**31) }} {{ 'abc'[1:] }}",
        "{{ '{:,}'.format(10**9) }} {{ '%d' % 10**9 }} {{ 7 % 3 }}",
        "{{ 'a\\nb' | indent('> ', true) }}",
    ],
)
def test_a_large_number_that_is_no_size_renders_as_in_plain_jinja(project, cli, source):
    project.template(body=f"{source}\n")
    assert cli("show", "qa").stdout == skill_text(body=f"{jinja2.Template(source).render()}\n")


def test_includes_that_go_in_a_circle_are_stopped(project, errors):
    project.template(body="{% include ['twice.md'] %}\n")
    project.write("templates/twice.md", "{% include ['twice.md'] %}" * 2)
    assert errors() == [("template.limit", "twice.md", 1)]


@pytest.mark.parametrize("name", ["skills/qa/SKILL.md.tmpl", ".claude/skills/qa/SKILL.local.md"])
def test_a_huge_text_is_refused(project, errors, name):
    project.template()
    os.truncate(project.write(name, "x"), TEXT_BYTES + 1)
    assert errors() == [("file.too-large", os.path.basename(name), None)]


def test_a_huge_file_in_a_skill_is_left_out(project, cli):
    project.template()
    os.truncate(project.write("skills/qa/film.mp4", b"\0"), FILE_BYTES + 1)
    assert "film.mp4: warning: this file is larger" in cli("build").stderr
    assert os.listdir(project / "build/skills/qa") == ["SKILL.md"]


def multiplied(form):
    levels = (f"k{n}: &k{n} " + form.format(", ".join([f"*k{n - 1}"] * 9)) for n in range(1, 30))
    return "k0: &k0 {a: b}\n" + "\n".join(levels)


HUGE_YAML = {
    "deep": "key: " + "[" * 100 + "]" * 100,
    "deep by aliases": "k0: &k0 x\n"
    + "\n".join(f"k{n}: &k{n} [*k{n - 1}]" for n in range(1, 2 * YAML_DEPTH)),
    "aliases": multiplied("[{}]"),
    "merges": multiplied("{{<<: [{}]}}"),
    "a long number": "key: 0x" + "f" * 5000,
    "a cycle": "key: &a [*a]",
    "long": "key: " + "x" * YAML_CHARACTERS,
}


@pytest.mark.parametrize("kind", HUGE_YAML)
def test_yaml_past_a_limit_is_refused_wherever_it_stands(project, errors, kind):
    text = skill_text().replace("description:", f"{HUGE_YAML[kind]}\ndescription:")
    project.write("skills/qa/SKILL.md", text)
    project.write("catalog/registry-manifest.yaml", HUGE_YAML[kind])
    found = errors() + errors("suggest", "--catalog", "catalog")
    assert [each[:2] for each in found] == [
        ("file.too-large", "SKILL.md"),
        ("file.too-large", "registry-manifest.yaml"),
    ]


HUGE_TOML = {
    "a long number": "a = " + "9" * 5000,
    "a long number in hex": "a = 0x" + "f" * 5000,
    "deep lists": "a = " + "[" * 100 + "]" * 100,
    "lists too deep to parse": "a = " + "[" * 5000 + "]" * 5000,
    "a long key": "a" + ".a" * 50_000 + " = 1",
}


@pytest.mark.parametrize("kind", HUGE_TOML)
def test_settings_past_a_limit_are_refused_with_their_line(project, cli, errors, kind):
    project.template(body="{{ a }}\n")
    project.write("pyproject.toml", f"[tool.skill-overlay.variables]\n{HUGE_TOML[kind]}\n")
    assert errors("build") == [("settings.invalid", "pyproject.toml", 2)]
    cli("init", code=None)
    project.write("pyproject.toml", "[tool.skill-overlay.variables]\na = 1\n")
    assert cli("build", "--var", HUGE_TOML[kind].replace(" ", ""), code=None).exit_code in (1, 2)


def test_ordinary_aliases_are_taken(project, cli):
    extra = "a: &a {tools: [Read, Grep]}\nb: {<<: *a}\nc: [*a, *a]\n"
    project.write("skills/qa/SKILL.md", skill_text().replace("name:", f"{extra}name:"))
    cli("check", "--strict")


@needs_pipes
def test_a_pipe_is_read_to_its_end_but_never_waited_for(tmp_path):
    os.mkfifo(tmp_path / "idle")
    assert read_text(tmp_path / "idle") == ""

    reading, writing = os.pipe()
    threading.Timer(0.1, lambda: (os.write(writing, b"late"), os.close(writing))).start()
    assert read_text(f"/dev/fd/{reading}") == "late"
    os.close(reading)


@needs_pipes
def test_an_endless_file_is_refused(project, errors):
    project.write("skills/qa/SKILL.md", skill_text())
    assert errors("match", "--file", "/dev/zero") == [("file.too-large", "zero", None)]
