"""One upgrade at a time. In these texts `/` ends a line."""

import pytest

import hatch_skill_overlay
from hatch_skill_overlay.edits.merge import merge_edit, replay_edit
from hatch_skill_overlay.edits.outcome import Clash, Status

SKILL = (
    "---/name: bake/description: Bake bread when the user asks for a loaf./---/"
    "/# Bake/"
    "/## Mix/"
    "/Weigh the flour and the water before you start./"
    "/- Add the salt last/- Knead for ten minutes/- Cover the bowl/"
    "/## Prove/"
    "/1. Leave the dough somewhere warm/2. Fold it once/3. Shape the loaf/"
    "/## Oven/"
    "/Heat the oven well ahead, with a tray of/water on the lowest shelf, and keep the/"
    "door shut until the crust is dark./"
    "/```sh/# wait for it/timer 40/```/"
)
MIX = SKILL[SKILL.index("## Mix") : SKILL.index("## Prove")]
PROVE = SKILL[SKILL.index("## Prove") : SKILL.index("## Oven")]
STEPS = "2. Fold it once/3. Shape the loaf/"
REWRAP = (
    "a tray of/water on the lowest shelf, and keep the/door shut until",
    "a tray of water on the lowest/shelf, and keep the door shut until",
)
KNEAD = ("ten minutes", "five minutes")
BULLET = ("- Cover the bowl/", "- Cover the bowl/- Wash up/")


def text(template=SKILL, *changes):
    for old, new in changes:
        assert template.count(old) == 1, old
        template = template.replace(old, new)
    return template.replace("/", "\n")


def assert_carried(base, local, upstream, expected, is_certain=True):
    assert merge_edit(base, local, upstream) == (expected if is_certain else None)
    assert merge_edit(base, local, upstream, propose=True) == expected
    assert merge_edit(base, local, expected) == expected


INDEPENDENT = {
    "the next line changed": ([KNEAD], [("Cover the bowl", "Put a cloth on top")]),
    "its emphasis changed": ([KNEAD], [("Knead for", "**Knead** for")]),
    "its heading got a number": ([BULLET], [("## Mix", "## Step 1: Mix")]),
    "the section moved": ([KNEAD, BULLET], [(MIX, ""), ("## Oven", MIX + "## Oven")]),
    "the section was copied": (
        [("## Mix//Weigh the flour", "## Mix//Weigh the rye")],
        [("## Oven", MIX.replace("Mix", "Again") + "## Oven")],
    ),
    "the paragraph was wrapped anew": ([("lowest", "top"), ("Heat", "Warm")], [REWRAP]),
    "a removed item's neighbour changed": ([("- Knead for ten minutes/", "")], [("last", "first")]),
    "a removed section's neighbour changed": ([(PROVE, "")], [("the bowl", "the pot")]),
    "the description changed elsewhere": (
        [("a loaf.", "a loaf. Never cake.")],
        [("Bake b", "Make b")],
    ),
    "the code block below a new one changed": (
        [("```sh/", "```sh/date/```//```sh/")],
        [("timer 40", "timer 50")],
    ),
    "another field was added": (
        [("loaf./---", "loaf./model: small/---")],
        [("bake/", "bake/id: 7/")],
    ),
    "the steps were renumbered": (
        [("it once", "it twice")],
        [("1. Leave", "1. Oil a bowl/2. Leave"), ("2. Fold", "3. Fold"), ("3. Shape", "4. Shape")],
    ),
    "the section before a new one grew": (
        [("## Prove", "## Rest//Do nothing.//## Prove")],
        [("bowl/", "bowl//Go for a walk./")],
    ),
}


@pytest.mark.parametrize(("mine", "theirs"), INDEPENDENT.values(), ids=INDEPENDENT)
def test_an_edit_is_carried_when(mine, theirs):
    both = text(SKILL, *theirs, *mine)
    assert_carried(text(), text(SKILL, *mine), text(SKILL, *theirs), both)


PROPOSED = {
    "other words of its item changed": ([KNEAD], [("Knead for", "Work for")]),
    "its sentence changed on another line": ([("Heat", "Warm")], [("door shut", "door open")]),
    "its heading was renamed": ([BULLET], [("## Mix", "## First things first")]),
    "the title was renamed": ([BULLET], [("# Bake/", "# Fry/")]),
    "its lead-in changed": ([BULLET], [("before you start", "when you are done")]),
    "its section moved and was renamed": (
        [BULLET],
        [(MIX, ""), ("## Oven", MIX.replace("Mix", "Dough") + "## Oven")],
    ),
    "its code block changed": ([("timer 40", "timer 45")], [("# wait for it", "# be patient")]),
    "the step that it names has another number": (
        [("is dark.", "is dark. If it is flat, go to 2.")],
        [("1. Leave the dough somewhere warm/2. Fold", "1. Fold"), ("3. Shape", "2. Shape")],
    ),
    "upstream names a step that it renumbers": (
        [("2. Fold it once/3.", "2. Wait/3. Fold it once/4.")],
        [("the loaf/", "the loaf//In a hurry, skip 2./")],
    ),
}


@pytest.mark.parametrize(("mine", "theirs"), PROPOSED.values(), ids=PROPOSED)
def test_an_edit_is_only_proposed_when(mine, theirs):
    both = text(SKILL, *theirs, *mine)
    assert_carried(text(), text(SKILL, *mine), text(SKILL, *theirs), both, is_certain=False)


@pytest.mark.parametrize(
    "frame",
    [
        "<{}>/X/</end>/",
        "Is it {}?//X/",
        "**{}**//X/",
        "- {}/  - X/",
        "| Task | {} |/|---|---|/| a | X |/",
        "## {}//### Steps//X/",
        "{}\uff1a//X/",
    ],
)
def test_what_governs_an_edit_is_its_context(frame):
    def version(subject, sentence):
        return (
            text(f"Read this./Then act.//{frame.replace('</', '<!')}")
            .replace("<!", "</")
            .format(subject)
            .replace("X", sentence)
        )

    base, local = version("staging", "Ask before a drop."), version("staging", "Ask after a drop.")
    assert merge_edit(base, local, version("production", "Ask before a drop.")) is None
    assert merge_edit(base, local, base.replace("this", "that")) == local.replace("this", "that")


def test_an_added_item_takes_upstreams_bullet():
    starred = text().replace("\n- ", "\n* ")
    assert merge_edit(text(), text(SKILL, BULLET), starred) == starred.replace(
        "bowl\n", "bowl\n* Wash up\n"
    )


REFUSED = {
    "the same word changed": (KNEAD, ("ten", "twenty"), Status.CONFLICT),
    "the very next word changed": (KNEAD, ("minutes", "seconds"), Status.CONFLICT),
    "the line was rewritten": (KNEAD, ("Knead for ten minutes", "Use the mixer"), Status.CONFLICT),
    "the line was removed": (KNEAD, ("- Knead for ten minutes/", ""), Status.STALE),
    "the section was removed": (BULLET, (MIX, ""), Status.STALE),
    "a removed line was reworded": (("- Cover the bowl/", ""), ("bowl", "pot"), Status.CONFLICT),
    "a removed section grew": ((MIX, ""), ("bowl/", "bowl//Be gentle./"), Status.CONFLICT),
    "a removed item got a child": (
        ("- Add the salt last/", ""),
        ("last/", "last/  - Sea salt is best/"),
        Status.CONFLICT,
    ),
    "the list became a table": (
        ("last/", "last/- Taste it/"),
        (MIX[MIX.index("- Add") :], "| Add the salt last |/|---|/| Knead for ten minutes |//"),
        Status.CONFLICT,
    ),
    "both set one new field": (
        ("loaf./---", "loaf./model: small/---"),
        ("bake/", "bake/model: large/"),
        Status.CONFLICT,
    ),
    "both added a section of one name": (
        ("## Prove", "## Rest//Do nothing.//## Prove"),
        ("## Oven", "## Rest//Sleep on it.//## Oven"),
        Status.CONFLICT,
    ),
}


@pytest.mark.parametrize(("mine", "theirs", "status"), REFUSED.values(), ids=REFUSED)
def test_an_edit_is_refused_when(mine, theirs, status):
    outcome = replay_edit(text(), text(SKILL, mine), text(SKILL, theirs))
    assert (outcome.status, outcome.text) == (status, None)
    assert outcome.clashes


@pytest.mark.parametrize("change", [KNEAD, BULLET, (PROVE, ""), ("- Cover the bowl/", "")])
def test_a_change_that_upstream_made_too_is_applied_once(change):
    upstream = text(SKILL, change, ("timer 40", "timer 50"))
    assert_carried(text(), text(SKILL, change), upstream, upstream)


def test_one_failing_hunk_refuses_the_edit_and_is_the_only_one_shown():
    local = text(SKILL, KNEAD, ("timer 40", "timer 45"))
    outcome = replay_edit(
        text(), local, text(SKILL, ("ten", "twenty"), ("# Bake/", "# Bake//Hi./"))
    )
    assert outcome.text is None
    assert outcome.clashes == (
        Clash(
            "- Knead for ten minutes",
            "- Knead for five minutes",
            "- Knead for twenty minutes",
            15,
            "## Mix",
        ),
    )


def test_a_place_that_is_gone_has_nothing_to_show():
    [clash] = replay_edit(text(), text(SKILL, KNEAD), text(SKILL, (MIX, ""))).clashes
    assert (clash.theirs, clash.line) == ("", None)


def test_an_edit_does_not_jump_to_the_twin_of_a_removed_section():
    twins = SKILL.replace("## Oven", MIX.replace("Mix", "Mix again") + "## Oven")
    local = text(twins).replace("ten minutes", "five minutes", 1)
    assert merge_edit(text(twins), local, text(twins, (MIX, ""))) is None


def test_an_edit_does_not_follow_a_copy_when_the_original_was_reworded():
    upstream = text(SKILL, ("ten", "twenty"), ("## Oven", MIX.replace("Mix", "Again") + "## Oven"))
    assert merge_edit(text(), text(SKILL, KNEAD), upstream) is None


def test_one_of_several_equal_lines_is_refused_when_one_is_gone():
    base = "start here/retry it/retry it/retry it/stop here/"
    local = "start here/retry it/retry it now/retry it/stop here/"
    assert (
        merge_edit(text(base), text(local), text("start here/retry it/retry it/stop here/")) is None
    )


def test_steps_that_both_sides_added_are_counted_anew():
    local = text(SKILL, (STEPS, "2. Fold it once/3. Poke a hole/4. Shape the loaf/"))
    theirs = "2. Wait an hour/3. Fold it once/4. Shape the loaf/5. Score the top/"
    both = "2. Wait an hour/3. Fold it once/4. Poke a hole/5. Shape the loaf/6. Score the top/"
    assert_carried(text(), local, text(SKILL, (STEPS, theirs)), text(SKILL, (STEPS, both)))


def test_a_removed_step_leaves_no_hole_in_a_list_that_grew():
    local = text(SKILL, (STEPS, "2. Shape the loaf/"))
    upstream = text(SKILL, (STEPS, STEPS + "4. Score the top/"))
    assert_carried(
        text(), local, upstream, text(SKILL, (STEPS, "2. Shape the loaf/3. Score the top/"))
    )


def test_a_new_item_does_not_take_the_children_of_the_one_before():
    child = ("bowl/", "bowl/  - A plate will do/")
    both = text(SKILL, ("bowl/", "bowl/  - A plate will do/- Wash up/"))
    assert_carried(text(), text(SKILL, BULLET), text(SKILL, child), both)


def test_a_moved_line_is_moved_once():
    move = [("- Add the salt last/", ""), ("bowl/", "bowl/- Add the salt last/")]
    other = ("timer 40", "timer 50")
    assert_carried(text(), text(SKILL, *move), text(SKILL, other), text(SKILL, *move, other))


SCRIPT = "def run():/    load(path)/    check(path)/    save(path)//def stop():/    close(path)/"


def test_a_line_is_not_added_to_code_that_was_indented():
    local = text(SCRIPT, ("    save", "    log(path)/    save"))
    block = "    if ready:/        check(path)/        save(path)/"
    upstream = text(SCRIPT, ("    check(path)/    save(path)/", block))
    assert merge_edit(text(SCRIPT), local, upstream) is None


def test_the_same_code_in_another_function_is_not_taken_for_the_edit():
    local = text(SCRIPT, ("    save", "    log(path)/    save"))
    upstream = text(SCRIPT, ("    close", "    log(path)/    close"))
    assert merge_edit(text(SCRIPT), local, upstream) != upstream


def test_two_changes_to_one_version_number_are_not_blended():
    base = "Install release 1.0.0 of the tool\n"
    assert merge_edit(base, base.replace("1.0.0", "1.1.0"), base.replace("1.0.0", "1.0.1")) is None


@pytest.mark.parametrize(
    ("upstream", "expected"),
    [
        ("new\r\none\r\ntwo\r\n", "new\r\none\r\ntwo\r\nmine\r\n"),
        ("new\r\none\ntwo\r\n", "new\r\none\ntwo\r\nmine\r\n"),
        ("new\r\none\r\ntwo", "new\r\none\r\ntwo\r\nmine"),
        ("new\none\ntwo", "new\none\ntwo\nmine"),
        ("\ufeffone\r\ntwo\r\n", "\ufeffone\r\ntwo\r\nmine\r\n"),
    ],
)
def test_the_result_has_the_line_ends_of_upstream(upstream, expected):
    assert merge_edit("one\ntwo\n", "one\ntwo\nmine\n", upstream, propose=True) == expected


def test_a_change_of_line_ends_alone_is_no_edit():
    assert merge_edit("one\ntwo\n", "one\r\ntwo\r\n", "three\n") == "three\n"


def test_the_package_exports_the_merge():
    assert hatch_skill_overlay.merge_edit is merge_edit


def test_a_second_list_that_the_user_added_keeps_its_own_numbers():
    mine = (STEPS, STEPS + "4. Dust it//Or, in a hurry://1. Skip the folding/2. Use a tin/")
    theirs = ("somewhere warm", "somewhere cool")
    assert_carried(text(), text(SKILL, mine), text(SKILL, theirs), text(SKILL, mine, theirs))


def test_a_swapped_word_survives_when_upstream_continues_the_sentence():
    base, swapped = "Start the server on port 3000.\n", "Start the server on port 8080.\n"
    continued = "Start the server on port 3000, then wait.\n"
    both = "Start the server on port 8080, then wait.\n"
    assert merge_edit(base, swapped, continued, propose=True) == both
    assert merge_edit(base, continued, swapped, propose=True) == both
    assert merge_edit(base, swapped, base.replace("3000", "3000 or 3001"), propose=True) is None
