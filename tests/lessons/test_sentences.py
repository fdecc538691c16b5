import pytest

from hatch_skill_overlay.lessons.sentences import read_note


def split_sentences(text):
    return [sentence.text for sentence in read_note(text)]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Pin Python 3.12 in setup.cfg.", "Why?", "It breaks!"],
        ["Use a lock, e.g. flock.", "Release it."],
        ["Run `echo a. b` first.", "Then go on."],
        ['Skip the "thanks!" in a reply.', 'Say "fixed."', "Move on."],
        ["Update the lock file.", "uv does that for you."],
    ],
)
def test_a_paragraph_is_cut_only_between_sentences(sentences):
    assert split_sentences(" ".join(sentences)) == sentences


def test_list_markers_go_and_code_stays_whole():
    text = "- One, wrapped\r\n  here\r\n2. Two\r\n\r\n```sh\r\na. b\r\n\r\nc\r\n```\r\n"
    assert split_sentences(text) == ["One, wrapped here", "Two", "```sh\na. b\n\nc\n```"]
