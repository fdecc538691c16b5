"""A plain name, description and category for a lesson that no skill holds."""

from __future__ import annotations

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import count

from hatch_skill_overlay.document.names import MAX_NAME, name_from
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.lessons.anonymise import PLACEHOLDERS
from hatch_skill_overlay.lessons.engine import split_sentences
from hatch_skill_overlay.lessons.engine.words import read_words, stem

_NAME_WORDS = 5
_PROPER_NAME = re.compile(r"(?<=[a-z] )[A-Z][a-z]+\b")
_LONGEST_DESCRIPTION = 300
_CATEGORIES = {
    "testing": "test pytest jest mock fixture flaky coverage assert playwright snapshot e2e",
    "version-control": "git commit branch merge rebase worktree stash submodule checkout lfs",
    "database": "sql postgres postgresql mysql sqlite database migration query index redis table",
    "security": "secret token password auth oauth jwt credential tls certificate csrf xss cors",
    "infrastructure": "docker dockerfile container kubernetes kubectl pod helm terraform aws s3 "
    "nginx dns deploy ci pipeline cron systemd server lambda ssh jenkins",
    "frontend": "css html react browser aria button dom svg component safari font layout",
    "mobile": "android ios apple xcode swift kotlin gradle flutter",
    "machine-learning": "pytorch tensorflow training gpu cuda embedding llm prompt",
    "packaging": "pip npm uv wheel pypi package dependency lockfile setuptools cargo makefile",
    "data": "pandas dataframe csv numpy dataset excel parquet spark notebook json yaml timezone",
    "api": "api http endpoint request webhook graphql grpc rest retry header",
    "performance": "slow latency memory cache profile performance cpu",
    "debugging": "debug bug crash traceback log logging error exception",
    "shell": "bash shell zsh script sed awk grep xargs rsync terminal",
    "documentation": "docs documentation readme changelog docstring markdown",
}


def suggest_name(text: str, taken: Collection[str]) -> str:
    """A free name: what the note names with a capital, then its first words but the small ones."""
    for placeholder in (REDACTED, *PLACEHOLDERS):
        text = redact(text).replace(placeholder, " ")
    text = _opening(text)
    words = [
        name_from(re.sub(r"['\u2019]", "", each))
        for each in text.split()
        if any(word.form[0].isalpha() and word.has_content for word in read_words(each))
    ][:_NAME_WORDS]
    subject = [each.lower() for each in _PROPER_NAME.findall(text)[:1] if each.lower() not in words]
    name = name_from(" ".join(dict.fromkeys([*subject, *words])) or "lesson")
    return next(each for each in numbered(name) if each not in taken)


def suggest_description(text: str) -> str:
    """The note's own opening words: all that an agent sees before it loads the skill."""
    # Uploads refuse angle brackets, and braces would pass for a variable.
    words = re.sub(r"[<>{}]", "", _opening(redact(text)))
    return textwrap.shorten(words, _LONGEST_DESCRIPTION, placeholder=" ...")


def _opening(text: str) -> str:
    """The note's prose, or its code if it has no other."""
    sentences = split_sentences(text)
    prose = [each for each in sentences if "\n" not in each]
    return " ".join(prose) or " ".join(sentences).strip("`~ ")


def numbered(name: str) -> Iterator[str]:
    yield name
    for number in count(2):
        yield f"{name[: MAX_NAME - len(str(number)) - 1].rstrip('-')}-{number}"


def category_of(text: str) -> str:
    terms = Counter(map(stem, re.findall(r"\w+", text.lower())))
    subjects = {name: set(map(stem, words.split())) for name, words in _CATEGORIES.items()}
    hits = {name: sum(min(terms[each], 2) for each in own) for name, own in subjects.items()}
    # In a tie, what the note names first is its subject.
    named = [name for term in terms for name, own in subjects.items() if term in own]
    return max(named, key=hits.__getitem__, default="general")
