import jinja2
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hatch_skill_overlay import render_skills
from hatch_skill_overlay.project.template_text import escape
from tests.support import needs_symlinks, skill_text


def body():
    result = render_skills()
    assert result.diagnostics == ()
    return result.skills["qa"].text.partition("---\n\n")[2]


def problems():
    return [(found.id, found.path.name, found.line) for found in render_skills().diagnostics]


def test_templates_see_their_name_host_project_and_variables(project):
    project.write(
        "pyproject.toml",
        '[project]\nname = "kit"\ndynamic = ["version"]\n[tool.hatch.version]\npath = "v.py"\n'
        '[tool.skill-overlay.variables]\ntest = "pytest"\n',
    )
    project.write("v.py", '__version__ = "1.2"\n')
    project.template(
        body="{{ name }} {{ host }} {{ project.name }} {{ project.version }} {{ test }}\n"
    )
    assert body() == "qa claude kit 1.2 pytest\n"


def test_includes_resolve_from_the_skill_then_the_source_then_templates(project):
    project.template(body="{% include 'a' %}{% include 'b' %}{% include 'c' %}")
    for path in ("skills/qa/a", "skills/a", "skills/b", "templates/b", "templates/c"):
        project.write(path, f"{path};")
    assert body() == "skills/qa/a;skills/b;templates/c;"


def test_extends_and_imports_leave_no_blank_line_above_the_frontmatter(project):
    project.write("templates/macros", "{% macro ask() %}Ask {{ host }}.{% endmacro %}")
    project.write("templates/base", skill_text(body="{% block body %}{% endblock %}\n"))
    template = "{% from 'macros' import ask %}\n{% extends 'base' %}{% block body %}{{ ask() }}"
    project.write("skills/qa/SKILL.md.tmpl", template + "{% endblock %}")
    assert body() == "Ask claude.\n"


@pytest.mark.parametrize(
    "text",
    [
        "${{ secrets.TOKEN }}",
        "${{ format('{{0}}', x) }}",
        "${#list[@]} ${#}",
        "## Title {#title}",
        "`{{USER_OVERLAY}}` <<EOF <<<NAME>>>",
    ],
)
def test_code_that_looks_like_jinja_stays(project, text):
    project.template(body=f"{{{{ name }}}} {text}{{# gone #}}\n")
    assert body() == f"qa {text}\n"


def test_an_inline_tag_joins_no_list_items(project):
    project.template(body="- a{% if host %}!{% endif %}\n- b\n")
    assert body() == "- a!\n- b\n"


def test_the_output_has_the_templates_line_ends(project):
    project.write("skills/part", "one\ntwo")
    text = skill_text(body="{% include 'part' %}\n")
    project.write("skills/qa/SKILL.md.tmpl", text.replace("\n", "\r\n"))
    assert render_skills().skills["qa"].text == skill_text(body="one\ntwo\n").replace("\n", "\r\n")


def test_one_skill_cannot_change_anothers_variables(project):
    project.write("skill-overlay.toml", "variables = { tools = ['a'] }")
    project.template("early", "{{ tools.append('b') }}")
    project.template(body="{{ tools | join }}")
    assert body() == "a"


def test_every_undefined_name_is_reported_with_its_file_and_line(project):
    project.write("skill-overlay.toml", "variables = { test_command = 'pytest' }")
    project.write("skills/part.md", "fine\n{% if nope %}{% endif %}")
    project.template(body="{{ test_comand }}\n{% include 'part.md' %}\n{{ project.nmae }}\n")
    assert problems() == [
        ("template.undefined", "SKILL.md.tmpl", 6),
        ("template.undefined", "part.md", 2),
        ("template.undefined", "SKILL.md.tmpl", 8),
    ]
    assert render_skills().diagnostics[0].hint.startswith("Did you mean 'test_command'?")


def test_a_fallback_is_no_undefined_name(project):
    project.template(body="{{ x | default('d') }}{% if y is defined %}y{% endif %}{{ 1 if false }}")
    assert body() == "d"


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("{% if %}", "template.syntax"),
        ("{{ 1 | nofilter }}", "template.syntax"),
        ("{{ 1 / 0 }}", "template.failed"),
        ("{% include 'part.md' %}", "template.limit"),
        ("{{ name.__class__ }}", "template.undefined"),
        ("{% include 'nope.md' %}", "template.failed"),
        ("{% include '../secret.md' %}", "template.failed"),
        ("{% include 'SKILL.local.md' %}", "template.failed"),
        ("{% include 'SKILL.md' %}", "template.failed"),
    ],
)
def test_a_fault_in_a_partial_names_the_partials_line(project, source, problem):
    project.template(body="{% include 'part.md' %}")
    project.write("skills/part.md", f"fine\n{source}\n")
    for name in ("secret.md", "skills/qa/SKILL.local.md", "skills/qa/SKILL.md"):
        project.write(name, "text")
    assert problems() == [(problem, "part.md", 2)]


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("{% if name %}\ntext\n", 2),
        ("{% if name %}\n{% if name %}\n{% endif %}\n", 2),
        ("{% for x in name %}\n{% if x %}\n{% endfor %}\n", 3),
        ("{% set a %}\n{% set b = 1 %}\n", 2),
        ("{{ name\n\nIt's {{ name }}.\n", 2),
        ("{{ name }} {{ name }\n", 2),
        ("{% if name\n\n{% endif %}\n", 2),
        ("{# a note\n\ntext\n", 2),
        ("{% raw %}\n\ntext\n", 2),
        # These are closed, or the fault lies in the later tag.
        ("{{ name +\n? }}\n", 3),
        ("{% if name %}\n{% iff %}\n{% endif %}\n", 3),
        ("{% if name %}\n{% endiff %}\n", 3),
    ],
)
def test_an_unclosed_tag_is_reported_where_it_opens(project, source, line):
    project.template(body="{% include 'part.md' %}")
    project.write("skills/part.md", f"fine\n{source}\nMore.\n\nThe end.\n")
    assert problems() == [("template.syntax", "part.md", line)]


@needs_symlinks
def test_a_link_brings_in_no_file_from_outside(project, home):
    project.template(body="{% include 'part.md' %}")
    for name in ("skills/part.md", "skills/qa/key"):
        (project / name).symlink_to(home.write("key", "secret"))
    assert [found[0] for found in problems()] == ["template.failed", "source.link"]


def test_a_fault_in_the_output_names_the_line_that_wrote_it(project):
    project.write("skills/macros", "{% macro m() %}\na\n{% endmacro %}")
    project.write("skills/part.md", "a\n\n<<<<<<< HEAD\n")
    project.template(body="{% import 'macros' as x %}{{ x.m() | trim }}\n{% include 'part.md' %}")
    assert problems() == [("skill.conflict", "part.md", 3)]


@pytest.mark.parametrize("value", ["Setup: hooks", "one\\ntwo"])
def test_a_variable_that_breaks_the_frontmatter_is_told_of_the_filter(project, value):
    project.write("skill-overlay.toml", f'variables = {{ about = "{value}" }}')
    project.write("skills/qa/SKILL.md.tmpl", "---\nname: qa\ndescription: {{ about }}\n---\n")
    [found] = render_skills().diagnostics
    assert (found.id, found.line) == ("frontmatter.invalid", 3)
    assert "| yaml" in found.hint
    project.write("skills/qa/SKILL.md.tmpl", "---\nname: qa\ndescription: {{ about|yaml }}\n---\n")
    assert render_skills().ok


def test_the_description_is_counted_in_characters_after_rendering(project):
    for size, expected in [(1024, []), (1025, [("description.too-long", "SKILL.md.tmpl", 3)])]:
        template = f"---\nname: qa\ndescription: {{{{ 'é' * {size} }}}}\n---\n"
        project.write("skills/qa/SKILL.md.tmpl", template)
        assert problems() == expected


PIECES = [*"{}%#$- a\n", "\r\n", "\r", "{{", "}}", "{% endraw %}", "{%- raw %}", "${{", "\ufdd0"]


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_escaped_text_renders_to_itself(project, text):
    project.write("skills/qa/SKILL.md.tmpl", escape(text).encode())
    assert render_skills().skills["qa"].text == text


@pytest.mark.parametrize(
    "use", ["x | length", "x()", "x + 1", "1 - x", "x[0]", "x < 1", "x != 1", "1 in x", "x | int"]
)
def test_any_use_of_an_undefined_name_lets_the_later_ones_be_reported(project, use):
    project.template(body=f"{{{{ {use} }}}}\n{{{{ y }}}}\n")
    assert problems() == [("template.undefined", "SKILL.md.tmpl", line) for line in (6, 7)]


def test_a_variable_with_a_hyphen_is_explained(project):
    project.write("skill-overlay.toml", '[variables]\ntest-command = "pytest"\n')
    project.template(body="{{ test-command }}\n")
    [found] = render_skills().diagnostics
    assert 'variables["test-command"]' in found.hint


def test_output_that_utf8_cannot_hold_is_an_error(project):
    project.template(body=r'{{ "\ud800" }}')
    assert problems() == [("template.failed", "SKILL.md.tmpl", None)]


TABLE = "[variables]\nlist = ['a', 'b']\ncmd = { update = 'npm update', items = 3 }\n"


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("cmd.update", "npm update"),
        ("cmd.items", "3"),
        ("cmd.keys() | join('+')", "update+items"),
        ("list", '["a", "b"]'),
        ("'x' ~ list | upper", 'x["A", "B"]'),
        ("cmd.get('nothing')", ""),
        ("'{} {}'.format(list, '{0[items]}'.format(cmd))", '["a", "b"] 3'),
    ],
)
def test_values_print_as_text_and_a_key_wins_over_a_method(project, expression, expected):
    project.write("skill-overlay.toml", TABLE)
    project.template(body=f"={{{{ {expression} }}}}")
    assert render_skills().skills["qa"].text.rpartition("=")[2] == expected


@pytest.mark.parametrize(
    "expression",
    [
        *(
            "m",
            "cmd.pop",
            "name.upper",
            "range",
            "namespace()",
            "cmd.keys()",
            "list | map('upper')",
        ),
        *("'a' ~ m", "m | trim", "[m] | join", "'%s' % m", "'{}'.format(m)", "m | yaml", "[m]"),
    ],
)
def test_no_python_object_is_printed(project, expression):
    project.write("skill-overlay.toml", TABLE)
    project.template(body=f"{{% macro m() %}}{{% endmacro %}}\n{{{{ {expression} }}}}")
    assert [(each.id, each.line) for each in render_skills().diagnostics] == [
        ("template.failed", 7)
    ]


@pytest.mark.parametrize(
    ("line", "value", "expected"),
    [
        ("license: {{ v }}", "a\nmodel: b", [("frontmatter.split-value", 4)]),
        ("license: {{ v }}", "a\n---\nb", [("frontmatter.split-value", 4)]),
        ("license: {{ v | yaml }}", "a\nmodel: b", []),
        ("{{ v }}", "license: a\nmodel: b", []),
    ],
)
def test_a_line_break_that_makes_a_key_is_reported(project, line, value, expected):
    project.write("skills/qa/SKILL.md.tmpl", f"---\nname: qa\ndescription: d\n{line}\n---\n")
    found = render_skills(variables={"v": value}).diagnostics
    assert [(each.id, each.line) for each in found] == expected


def test_var_overrides_a_variable_and_keeps_its_kind(cli, project):
    project.write("skill-overlay.toml", f"{TABLE}fast = true\n")
    project.template(body="{{ new }} {{ cmd.update }} {{ cmd.items + 1 }}{{ '!' if fast else '' }}")
    flags = ["--var=new=a=b", "--var=cmd.update=1.10", "--var=fast=false"]
    assert cli("show", "qa", *flags).stdout.endswith("a=b 1.10 4")
    cli("check", *flags)
    for word in "ab":
        cli("build", f"--var=new={word}")
        assert project.read("build/skills/qa/SKILL.md").endswith(f"{word} npm update 4!")
    assert "KEY=VALUE" in cli("build", "--var=new", code=2).stderr
    assert "every template has" in cli("build", "--var=host=x", code=2).stderr
    assert (
        "not a valid value for the variable 'fast'"
        in cli("build", "--var=fast=maybe", code=1).stderr
    )


@pytest.mark.parametrize(
    "source",
    [
        "{% macro m() %} a {{ 1 }} {% endmacro %}{{ m() | trim }}{{ m() | length }}{{ m()[1] }}",
        "{% set text %}{{ 'a' }}\nb{% endset %}{{ text == 'a\\nb' }} {{ text | reverse }}",
        "{% filter upper | trim %} a {{ 'b' }}\n{% endfilter %}",
        "{% macro m() %}{{ caller() | length }}{% endmacro %}{% call m() %}ab{% endcall %}",
        "{% block a %} x {% endblock %}{{ self.a() | length }}",
        "{% for x in [[1]] recursive %}{{ loop(x) | length if x is iterable else x }}{% endfor %}",
        "{{ [{'a': 1}, {'a': 2}] | join(',', attribute='a') }}",
    ],
)
def test_a_template_never_sees_the_marks_that_trace_its_lines(project, source):
    project.template(body=source)
    assert body() == jinja2.Template(source).render()


def test_a_broken_link_is_traced_through_loops_macros_and_values(project):
    project.write("templates/macros", "{% macro m() %}\ntext\n[a](a.md)\n{% endmacro %}")
    lines = [
        "{% from 'macros' import m %}{% for _ in range(3) %}",
        "{{ 'one\\ntwo' }}",
        "{% endfor %}{{ m() }}",
        "{{ 'one\\n[b](b.md)' }}",
        "[c](c.md)",
    ]
    project.template(body="\n".join(lines))
    places = [("macros", 3), ("SKILL.md.tmpl", 9), ("SKILL.md.tmpl", 10)]
    assert problems() == [("link.broken", *place) for place in places]


def test_a_forged_mark_names_no_other_file(project):
    project.template(body="{{ '\\x001,1,/elsewhere\\x00[a](a.md)' }}")
    assert [name for _, name, _ in problems()] == ["SKILL.md.tmpl"]


TEXT_AND_TAGS = [
    *("a", " ", "\n", "\n\n b ", "'", '"', "} "),
    *("{{ 1 }}", "{{- 1 -}}", "{{ '}}' }}", "{{ {'a': 1}['a'] }}", "{#- c -#}", "{# ' #}"),
    *("{%- if true -%} yes {%- endif %}", "{% if false %}\nno\n{% endif -%}"),
    *("{% raw %} {{ x }} {%- endraw %}", "{% filter upper %} up\n{% endfilter %}"),
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(TEXT_AND_TAGS), max_size=10).map("".join))
def test_text_between_tags_renders_as_in_plain_jinja(project, body):
    source = f"Start.{body}End."
    project.write("skills/qa/SKILL.md.tmpl", source.encode())
    assert render_skills().skills["qa"].text == jinja2.Template(source).render()


def test_a_raw_block_that_never_ends_is_named(project):
    project.template(body="Text.\n{% raw %}\n{{ x }}\n")
    [found] = render_skills().diagnostics
    assert (found.line, found.hint) == (7, "Close it with {% endraw %}.")


def test_a_placeholder_in_a_raw_block_is_the_slot(project):
    project.template(body="{% raw %}Keep `{{ a }}`.\n\n<<USER_OVERLAY>>\n\nThe end.{% endraw %}\n")
    project.overlay("Ours.\n")
    assert body().index("Ours.") < body().index("The end.")
