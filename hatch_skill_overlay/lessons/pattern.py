"""Take a lesson apart: when it applies, what it prevents, and what to do."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from hatch_skill_overlay.lessons.engine import split_sentences


class SentenceKind(StrEnum):
    TRIGGER = "trigger"
    ERROR = "error_prevented"
    ACTION = "action"


_HEADINGS = {
    SentenceKind.ACTION: "Actions",
    SentenceKind.ERROR: "Errors Prevented",
    SentenceKind.TRIGGER: "Triggers",
}

_VERBS = frozenset(
    """add allow apply ask avoid back batch build bump cache call cap catch change check choose
    clean clear close commit compare configure confirm convert copy create declare define delete
    disable do document drop enable ensure escape export fetch fix flush give go grep handle hide
    include increase inspect install keep leave let limit list load lock log look lower make mark
    measure merge mock mount move name open pass pick pin point prefer print pull push put quote
    raise read rebase record reduce reject remember remove rename replace require rerun reset
    restart retry return review rotate run save scope send set skip sort specify split squash start
    stop store strip switch tag take tell test treat try turn unset update upgrade use validate
    verify wait watch wrap write""".split()  # noqa: SIM905
)

_LEAD = r"(?:(?:also|and|but|so|then|just|first|instead|please|now),? )*"
_CLAUSE = re.compile(rf"(?:^|[,;:] | and | so ){_LEAD}(?=([\w']+) (\w*))")
_AFTER_NOUN = frozenset({"is", "was", "are", "were", "has", "had", "fails", "failed", "broke"})
_ORDERS = _VERBS | {"always", "never", "don't"}
_DUTY = re.compile(
    r"\b(?:must|should|needs?|ha(?:ve|s) to|the fix (?:is|was)|(?:fixed|cured|solved) it)\b"
)
_CONDITION = r"(?:when(?:ever)?|if|before|after|while|once|during|every time)\b"
_OPENING = re.compile(rf"{_CONDITION}|(?:for|on|in|with)\b(?=[^,]*,)", re.IGNORECASE)
_WHEN = re.compile(
    rf"(?:\b{_CONDITION}|^(?:for|on|in)\b(?=[^,]*,)) (?:`[^`]*`|[^,;`])+", re.IGNORECASE
)
_WHY = re.compile(
    r"\b(?:because|otherwise|or else|since|to (?:avoid|prevent)|(?<=, )or(?= (?:it|the|you) )),? "
    r"([^;]+)",
    re.IGNORECASE,
)
_FAILURE = re.compile(
    r"\b(?:fail\w*|\w*errors?|\w*exception|crash\w*|br(?:eaks?|oken?)|bugs?|hangs?|hung|leak\w*"
    r"|los[et]s?|missing|wrong|flak\w+|time[sd] out|corrupt\w*|deadlock\w*|silently|stale|slow"
    r"|outage|killed|died|reject(?:s|ed)|refuse[sd]|otherwise|twice|nearly|stuck|garbled"
    r"|(?:could|did|does|would|wo|ca)n't|cannot)\b"
)
# People tell what went wrong in the past tense, and what to do about it in the present.
_PAST = re.compile(
    r"\b(?:was|were|did|went|took|gave|got|came|ran|kept|threw"
    r"|(?<!is )(?<!are )(?<!be )\w{2,}[^e\W]ed)\b"
)
_SCOPE = re.compile(r"(?:also )?(?:use (?:this|it)(?: skill)?|(?:this|it) (?:also )?applies)\b")


@dataclass(frozen=True)
class Pattern:
    text: str
    triggers: tuple[str, ...]
    errors_prevented: tuple[str, ...]
    actions: tuple[str, ...]


def kind_of(sentence: str) -> SentenceKind:
    """Whether a sentence is a trigger, an error or an action.

    An order is an action even if it names its occasion, or the failure that it prevents.
    """
    words = re.sub(r"`[^`]*`", "code", sentence).lower().replace("\u2019", "'").lstrip("-* ")
    if _SCOPE.match(words):
        return SentenceKind.TRIGGER
    clauses = _CLAUSE.findall(words)
    if _DUTY.search(words) or any(a in _ORDERS and b not in _AFTER_NOUN for a, b in clauses):
        return SentenceKind.ACTION
    if _FAILURE.search(words) or _PAST.search(words):
        return SentenceKind.ERROR
    return (
        SentenceKind.TRIGGER if _OPENING.match(words) and "," not in words else SentenceKind.ACTION
    )


def heading_for(text: str) -> str:
    """The section of an export that takes this lesson. One action in it makes it an action."""
    kinds = set(map(kind_of, split_sentences(text))) or {SentenceKind.ACTION}
    return next(heading for kind, heading in _HEADINGS.items() if kind in kinds)


def extract_pattern(text: str, sentences: Sequence[str]) -> Pattern:
    found: dict[SentenceKind, list[str]] = {kind: [] for kind in SentenceKind}
    for sentence in sentences:
        kind = kind_of(sentence)
        found[kind].append(sentence)
        if kind is SentenceKind.ACTION or (kind is SentenceKind.ERROR and _OPENING.match(sentence)):
            found[SentenceKind.TRIGGER] += _clauses(match[0] for match in _WHEN.finditer(sentence))
        if kind is not SentenceKind.ERROR:
            found[SentenceKind.ERROR] += _clauses(match[1] for match in _WHY.finditer(sentence))
    return Pattern(text, *(tuple(dict.fromkeys(found[kind])) for kind in SentenceKind))


def _clauses(texts: Iterable[str]) -> list[str]:
    """The clauses that say something without the rest of their sentence."""
    clauses = (re.split(r" (?:because|or else|so that) ", text)[0].rstrip(".!: ") for text in texts)
    return [each for each in clauses if _stands_alone(each)]


def _stands_alone(clause: str) -> bool:
    words = clause.split()
    is_long = len(words) > 2 or clause.endswith("ing")
    return is_long and words[-1] not in ("do", "does", "did", "is", "isn't", "it", "that")
