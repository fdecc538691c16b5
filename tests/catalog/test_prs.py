"""The `.prs` reader, on generated files."""

from hypothesis import given
from hypothesis import strategies as st

from hatch_skill_overlay.catalog import prs

DECOY = "@use @no/x as a @extend a.skills.x { }"
noise = st.sampled_from(
    [
        "",
        f"# {DECOY}",
        '# an odd """ in a comment',
        f'@identity {{\n"""\n{DECOY}\n# " \'\n"""\n}}',
        f'@context {{ a: "\\" {DECOY}" b: \'# {DECOY}\' }}',
        '@context { a: "#" }',
    ]
)
uses = st.tuples(
    st.from_regex(r"(@[a-z]{1,3}|\.)/[a-z][a-z-]{0,4}", fullmatch=True),
    st.sampled_from(["", "@1.2.3", "@^2"]),
    st.sampled_from(["", "()", '(a: "b ) as c", d: 1)', "(\n  a: 1 # why\n)"]),
    st.sampled_from(["skills.qa", "identity", "skillset.qa"]),
    noise,
)
files = st.tuples(
    st.lists(uses, max_size=4, unique_by=lambda use: use[0]),
    st.sampled_from(["", '@meta { id: "}" x: { y: 1 } }']),
    st.sampled_from(["\n", "\r\n"]),
)


def text_of(used, meta, end):
    lines = [meta]
    for n, (path, version, params, _, other) in enumerate(used):
        lines += [other, f"@use {path}{version}{params} as a{n} # note"]
    lines += (f"@extend a{n}.{use[3]} {{ }}" for n, use in enumerate(used))
    return "\n".join(lines).replace("\n", end)


@given(files)
def test_only_code_names_a_base(file):
    extended = [use[0] for use in file[0] if use[3] == "skills.qa"]
    assert prs.extended_paths(text_of(*file)) == extended


@given(files, st.sampled_from(["use", "inherit"]))
def test_a_new_import_is_read_back_and_loses_nothing(file, word):
    text = text_of(*file)
    changed = prs.with_import(text, word, "@new/entry")
    old = [use[0] for use in file[0]]
    order = [*old, "@new/entry"] if word == "use" else ["@new/entry", *old]
    assert [each.path for each in prs.find_imports(changed)] == order
    kept = [line for line in changed.splitlines() if line not in ("", f"@{word} @new/entry")]
    assert kept == list(filter(None, text.splitlines()))
