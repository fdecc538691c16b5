import jinja2
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hatch_skill_overlay.project.sandbox import quick_lexer

PIECES = ["{{", "}}", "{%", "%}", "{#", "#}", "{% raw %}", "{%- endraw %}", *"{}%#-+'x \n"]
STOCK = jinja2.Environment(keep_trailing_newline=True).lexer


def tokens(lexer, source):
    try:
        return list(lexer.tokeniter(source, None))
    except jinja2.TemplateSyntaxError as problem:
        return problem.message, problem.lineno


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
@example("a {{{ x }}} {{% b %} {\n{%- if x %}")
def test_it_finds_the_tokens_that_jinjas_own_finds(source):
    assert tokens(quick_lexer(), source) == tokens(STOCK, source)


def test_the_installed_jinja_has_the_rule_that_we_speed_up():
    assert quick_lexer().rules["root"][0].pattern != STOCK.rules["root"][0].pattern
