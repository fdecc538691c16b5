"""Suggest a name and a category for a lesson that no skill holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import count

from hatch_skill_overlay.document.names import MAX_NAME, name_from
from hatch_skill_overlay.document.secrets import REDACTED, redact
from hatch_skill_overlay.lessons.pattern import VERBS

_NAME_WORDS = 3
_WORD = re.compile(r"[^\W\d_][^\W_]*(?:['\u2019]\w+)?")
_FILLER = VERBS - {"cache", "commit", "lock", "log", "merge", "rebase", "retry", "test"} | set(
    """a about after again all almost already also always an and another any are as at bad be
    because been before being both but by can cannot could day did does done down during each else
    even ever every few first for found from get gets good got had has have here how i if in inside
    instead into is it its just kept last learned left lesson like made many may me more most much
    must my nearly need needs never new no not note nothing now of off on once one only onto or
    other otherwise our out over own same see should since so some still such than that the their
    them then there these they thing this those three through time to today too took two under
    unless until up us very via want was way we week went were what when whenever where whether
    which while who whole why will with without work would yesterday you your""".split()  # noqa: SIM905
)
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
    """A free name, made of the note's most distinctive words in their own order."""
    text = redact(text).replace(REDACTED, " ")
    subjects = {word for words in _CATEGORIES.values() for word in words.split()}
    scores: dict[str, float] = {}
    spelling: dict[str, str] = {}
    for match in _WORD.finditer(text):
        word, stem = match[0].lower(), _stem(match[0])
        if word in _FILLER or not word.isalnum() or not 1 < len(word) <= 20:
            continue
        before = text[max(match.start() - 3, 0) : match.start()].rstrip()
        is_proper = not match[0].islower() and before[-1:] not in ("", ".", "!", "?")
        weight = 0.3 if word.endswith(("ed", "ly")) else 1.5 if is_proper else 1
        # People name their subject first.
        opening = 0 if stem in scores else 1.5 / (1 + len(scores) / 3) + (stem in subjects) * 0.7
        scores[stem] = scores.get(stem, 0) + weight * (0.6 + opening)
        spelling.setdefault(stem, word)
    best = sorted(scores, key=lambda stem: -scores[stem])[:_NAME_WORDS]
    name = name_from(" ".join(spelling[stem] for stem in scores if stem in best) or "lesson")
    return next(each for each in numbered(name) if each not in taken)


def numbered(name: str) -> Iterator[str]:
    yield name
    for number in count(2):
        yield f"{name[: MAX_NAME - len(str(number)) - 1].rstrip('-')}-{number}"


def category_of(text: str) -> str:
    stems = Counter(map(_stem, _WORD.findall(text)))
    hits = {
        name: sum(min(stems[word], 2) for word in set(map(_stem, words.split())))
        for name, words in _CATEGORIES.items()
    }
    # In a tie, what the note names first is its subject.
    named = [name for stem in stems for name, words in _CATEGORIES.items() if stem in words.split()]
    best = max([*named, *hits], key=hits.__getitem__)
    return best if hits[best] else "general"


def _stem(word: str) -> str:
    word = word.lower()
    return re.sub("ies$", "y", word).removesuffix("s") if len(word) > 3 else word
