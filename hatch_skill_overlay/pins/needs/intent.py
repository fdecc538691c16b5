"""What a sentence about a purpose asks for, and what it forbids.

This reads words only. Which of a skill's commands they mean is for `pins.denials` to say.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from hatch_skill_overlay.pins.needs import programs
from hatch_skill_overlay.pins.needs.commands import Call
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SCOPES,
    SECRETS,
    SHELL,
    WEB_READ,
    WEB_WRITE,
)
from hatch_skill_overlay.pins.scopes import COMMAND

_GAP = r"(?: [^ ]+){0,4}? "
_FILES = (
    r"(?:files?|folders?|director(?:y|ies)|disk|file ?system|code(?:base)?|repo(?:sitory)?|project"
    r"|readme|changelog|config\w*|sources?|[\w/-]{1,80}\.(?:md|txt|json|ya?ml|csv|py|[jt]s|html))"
)
_ASKS = {
    FS_READ: rf"(?:read|scan|inspect|review|search|analy[sz]|summari[sz]|audit|list|open)\w*"
    rf"{_GAP}{_FILES}|(?:file ?system|file|disk) access",
    FS_WRITE: r"(?:writ|edit|modif|chang|updat|creat|delet|remov|sav|overwrit|rewrit|renam|fix"
    rf"|patch|touch|generat|stor)\w*{_GAP}{_FILES}|(?:write|file ?system|disk) access"
    r"|refactor\w*|file (?:writes|changes|edits)|(?:apply|make)\w* (?:the )?(?:fix|edit)\w*",
    SHELL: rf"(?:run|execut|launch)\w*{_GAP}(?:commands?|scripts?|tests?|builds?|code|linters?"
    r"|programs?|anything|suite)|shell|bash|terminal|subprocess\w*|install(?:s|ing)?",
    GIT_READ: r"(?:git|commit) (?:history|log|diff|status|blame|access)|(?:the|recent) commits",
    GIT_WRITE: r"(?<!the )(?<!recent )(?<!last )commit(?:s|ting)?(?! (?:history|log|message))"
    rf"|rebas\w+|cherry-pick\w*|git access|(?:creat|delet|merg|switch)\w*{_GAP}branch\w*",
    WEB_READ: r"network\w*|internet|online|web(?:sites?| ?pages?)?|urls?|https?|news|rss"
    r"|download\w*|fetch\w*|brows(?:e|es|ing)|scrap(?:e|es|ing)|crawl\w*|apis?(?! (?:key|token))",
    WEB_WRITE: r"(?<!blog )(?<!the )(?<!a )(?:post(?:s|ing)?|e-?mail(?:ing)?|tweet)"
    r"|push(?:es|ing)?|deploy(?:s|ing)?|publish(?:es|ing)?|upload(?:s|ing)?|send(?:s|ing)?|notify"
    rf"|(?:open|creat|fil(?=e |ing)|merg|clos|updat|comment|approv)\w*{_GAP}"
    r"(?:prs?|pull requests?|issues?|tickets?)"
    rf"|(?:writ|updat|insert|delet|drop|migrat|modif)\w*{_GAP}(?:database|db|production|jira)",
    SECRETS: r"secrets?|credentials?|passwords?|(?:api|ssh|private|access|aws) keys?"
    r"|(?:api|access|auth|github|my) tokens?|keychain",
}
_CHANGES = {FS_WRITE, GIT_WRITE, WEB_WRITE}
_LIMITS = {
    r"read[- ]?only|only reads?|no (?:side[- ]effects|changes|writes|writing|modifications)"
    r"(?! (?:to|of|files?)\b)|(?:change|write|modify) nothing"
    r"|(?:not|never|n't|without) (?:chang|modify|writ|touch)\w* anything": _CHANGES,
    r"offline|air-?gapped|local(?:ly)?[- ]only|only locally": {WEB_READ, WEB_WRITE},
    r"no (?:edits|editing)|(?:not|never|n't) (?:write|edit)(?= *(?:[.,;]|$))": {FS_WRITE},
    r"no git(?: commands| at all)?(?= *(?:[.,;]|$))": {GIT_READ, GIT_WRITE},
    r"no commands": {SHELL},
}
_NO_NETWORK = re.compile(r"\b(?:network\w*|internet|online)\b")
_CLAUSE_END = re.compile(
    r"[.;!?](?: |$)| [-\u2013\u2014] |\b(?:but|then|just|instead)\b|(?=, only\b)"
)
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never|without|cannot|nor|neither|avoid|dont|forbid|deny|prohibit|disallow"
    r"|(?:forbidden|prohibited)(?= to\b|:))\b|n't\b)"
)
_VERDICT = re.compile(
    r"(?:\b(?:is|are) (?:\w+ly )?)?\b(?:forbidden|prohibited|banned|disallowed|off[- ]limits"
    r"|(?:(?:is|are)n't|not|never) (?:allowed|permitted|ok|okay)|nothing"
    r"|(?:must|should|may) (?:not|never) (?:be \w+|happen))\b(?! to\b|:)"
    r"|\b(?:is|are) (?:denied|blocked)\b"
)
_TWICE_NEGATIVE = re.compile(r" (?:forget|hesitate|fail|skip|omit|forbid\w*|prohibit\w*)\b")
_EXCEPTION = re.compile(
    r"\b(?:outside|except|other than|unless|beyond|besides|without|until|before|if|when)\b"
)
_QUOTED = re.compile(r"`([^`]+)`")
_JOINT = re.compile(r",|(?<!\S)(?:or|nor|and)(?!\S)")
_FILLERS = programs.names(
    "a an the any anything it them ever to at all do run running use using allowed permitted "
    "for please is are be you i want command commands ok okay"
)
_ALL = ("anything", "commands")
# One who forbids these names something to do, and not all that its scope allows.
_ACTIONS = {
    "push": WEB_WRITE,
    "publish": WEB_WRITE,
    "deploy": WEB_WRITE,
    "upload": WEB_WRITE,
    "commit": GIT_WRITE,
    "delete": FS_WRITE,
    "remove": FS_WRITE,
    "install": "",
}


@dataclass(frozen=True)
class Ban:
    """One thing that is forbidden: whole scopes, commands by name, or an action."""

    phrase: str
    scopes: frozenset[str] = frozenset()
    commands: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    """Those of an action, its verb first."""
    within: frozenset[str] = frozenset()
    """The scopes that the action is one use of."""


@dataclass(frozen=True)
class Intent:
    asked: frozenset[str]
    """The scopes that it asks for."""
    wanted: frozenset[str]
    """The stems of the words with which it does."""
    bans: tuple[Ban, ...]
    doubts: tuple[tuple[str, str], ...]
    """Each phrase that may forbid something and is not acted on, with the reason."""


def stem(word: str) -> str:
    """The same for `commit`, `commits` and `committing`, or `delete` and `deletion`."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=\w\w)(?:ing|ions?|ments?|e[sd]?|s)$", "", word))


def read_intent(text: str) -> Intent:
    typed = " ".join(text.replace("\u2019", "'").split())
    wanted, refused, doubts = _sides(typed.lower())
    asked = frozenset(scope for words in wanted for scope in _named(words))
    bans = [ban for words in refused for ban in _bans(words, typed, asked)]
    for words in wanted:
        if limited := _limited(words) - asked:
            bans.append(Ban(words.strip(" ,"), frozenset(limited)))
    stems = frozenset(stem(word) for words in wanted for word in _words(words))
    return Intent(asked, stems, tuple(bans), tuple(doubts))


def _sides(text: str) -> tuple[list[str], list[str], list[tuple[str, str]]]:
    """The phrases that ask, those that forbid, and those in doubt."""
    wanted: list[str] = []
    refused: list[str] = []
    doubts: list[tuple[str, str]] = []
    pending = _split(_CLAUSE_END, text)
    while pending:
        clause = pending.pop(0)
        masked = _masked(clause)
        turns = filter(None, (_VERDICT.search(masked), _NEGATION.search(masked)))
        if (turn := min(turns, key=re.Match.start, default=None)) is None:
            wanted.append(clause)
            continue
        before, after = clause[: turn.start()], clause[turn.end() :]
        if turn.re is _NEGATION and (twice := _TWICE_NEGATIVE.match(after)):
            pending[:0] = [before, after[twice.end() :]]
            continue
        # What follows the next negation is a clause of its own.
        if again := re.search(
            rf"(?:,|\band\b)[^,]*?(?:{_NEGATION.pattern}|{_VERDICT.pattern})", _masked(after)
        ):
            joints = list(re.finditer(r",|\band\b", _masked(after)[: again.end()]))
            pending.insert(0, after[joints[-1].end() :])
            after = after[: joints[-1].start()]
        if turn.re is _VERDICT:
            before, words = _subject(before)
            words += "anything" if turn[0] == "nothing" else ""
            pending.insert(0, after)
        else:
            words, rest = _objects(after)
            if re.match(r" *(?:and|so)\b", rest) or _limited(rest):
                wanted.append(rest)
            elif rest.strip():
                doubts.append((rest.strip(), "it may be asked for or forbidden"))
        wanted.append(before)
        if _EXCEPTION.search(_masked(after if turn.re is _VERDICT else words)):
            # "Never write files outside docs/" narrows a scope, and so still wants it.
            doubts.append((clause.strip(" ,"), "a grant cannot hold a condition"))
        elif _words(words):
            refused.append(words)
        else:
            doubts.append((clause.strip(" ,"), "it does not say what is forbidden"))
    return wanted, refused, doubts


def _subject(words: str) -> tuple[str, str]:
    """What stands before "is forbidden", cut where its subject starts."""
    parts = _split(re.compile(","), words)
    start = len(parts) - 1
    while start and _JOINT.search(parts[-1]) and _is_a_name(parts[start - 1]):
        start -= 1
    return ",".join(parts[:start]), ",".join(parts[start:])


def _objects(words: str) -> tuple[str, str]:
    """What follows "never", cut where its list ends: a comma alone may start an order."""
    parts = _split(re.compile(","), words.rstrip(" ,"))
    ends = [
        index
        for index, part in enumerate(parts)
        if re.search(r"\bn?or\b", part) or (index > 1 and part.startswith(" and "))
    ]
    end = max(ends, default=0) + 1
    while end < len(parts) and all(any(_commands_in(part)) for part in parts[end - 1 : end + 1]):
        end += 1
    return ",".join(parts[:end]), ",".join(parts[end:])


def _is_a_name(words: str) -> bool:
    return len(words.split()) == 1 or any(_commands_in(words))


def _bans(refused: str, typed: str, asked: frozenset[str]) -> Iterator[Ban]:
    items = [item.strip(" :") for item in _split(_JOINT, refused) if _words(item)]
    for item in items:
        # In "never read or write files", both verbs have the one object.
        shared = " ".join([item, *items[-1].split()[1:]])
        is_verb = len(item.split()) == 1 and not (_named(item) or any(_commands_in(item)))
        yield _ban(shared if is_verb and _named(shared) else item, typed, asked)


def _ban(phrase: str, typed: str, asked: frozenset[str]) -> Ban:
    words, named = _words(phrase), _named(phrase)
    literal = {scope for scope in SCOPES if scope in words}
    limited = _limited(f"no {phrase}") | _limited(f"never {phrase}")
    if words[0] == "force" and stem("".join(words[1:2])) == "push":
        return Ban(phrase, commands=("git push --force", "git push -f"))
    # The phrase is in lower case, and `git branch -D` is not `git branch -d`.
    commands = tuple(_as_typed(each, typed) for each in _commands_in(phrase))
    if literal or limited:
        return Ban(phrase, frozenset(literal or limited - asked), commands)
    if len(words) == 1 and words[0] in programs.KNOWN - programs.ALSO_WORDS:
        commands = commands or (words[0],)
    # In "no publishing to npm", the program only says where.
    if commands and (words[0] == commands[0].split()[0] or " " in commands[0] or "`" in phrase):
        return Ban(phrase, frozenset({SHELL} if commands == ("bash",) else ()), commands)
    action = next((verb for verb in _ACTIONS if stem(verb) == stem(words[0])), None)
    within = named & {GIT_WRITE, WEB_WRITE}
    if action and not re.match(r"commit (?:history|log)", phrase):
        scope = _ACTIONS[action]
        within = within if scope == FS_WRITE and within else {scope} - {""}
        return Ban(phrase, frozenset(named & {SECRETS}), (), tuple(words), frozenset(within))
    scopes = named - within
    if _NO_NETWORK.search(phrase):
        scopes.add(WEB_WRITE)
    if "git access" in phrase:
        scopes.add(GIT_WRITE)
    if commands and not within:
        return Ban(phrase, frozenset(scopes - {SHELL}), commands, tuple(words))
    is_action = within or not scopes
    return Ban(phrase, frozenset(scopes), (), tuple(words) if is_action else (), frozenset(within))


def _as_typed(command: str, typed: str) -> str:
    match = re.search(re.escape(command), typed, re.I) if " -" in command else None
    return f"{command.partition(' ')[0]} {match[0].partition(' ')[2]}" if match else command


def _limited(words: str) -> set[str]:
    """The scopes that a set phrase such as "offline" rules out."""
    found = (s for each, s in _LIMITS.items() if re.search(rf"\b(?:{each})\b", words.strip()))
    return {scope for scopes in found for scope in scopes}


def _words(phrase: str) -> list[str]:
    words = re.findall(
        r"\w+(?:[.-]\w+)*", re.sub(r"pull requests?", "pr", phrase).replace("force-", "force ")
    )
    return [word for word in words if word not in _FILLERS] or [w for w in words if w in _ALL]


def _masked(text: str) -> str:
    """Words in a command or a flag, as in `--no-verify`, are not the sentence's own."""
    return re.sub(r"`[^`]*`|(?<!\S)--?\w[\w-]*", lambda span: "_" * len(span[0]), text)


def _split(pattern: re.Pattern[str], text: str) -> list[str]:
    cuts = [0, *(at for cut in pattern.finditer(_masked(text)) for at in cut.span()), len(text)]
    return [text[start:end] for start, end in zip(cuts[::2], cuts[1::2], strict=True)]


def _commands_in(words: str) -> Iterator[str]:
    for quoted in _QUOTED.findall(words):
        # `.env` and `docs/` are files.
        if COMMAND.fullmatch(quoted) and re.fullmatch(r"[\w-]+", quoted.split()[0]):
            yield " ".join(quoted.split())
    rest = re.findall(r"[\w./-]+|,", _QUOTED.sub(",", words))
    for index, word in enumerate(rest):
        if word in programs.KNOWN:
            title = Call(word, word, tuple(rest[index + 1 :])).known_title
            flags = takewhile(lambda each: each.startswith("-"), rest[index + len(title.split()) :])
            command = " ".join([title, *flags])
            following = rest[index + 1 : index + 2]
            is_alone = following in ([], [","], ["or"], ["and"], ["nor"], ["commands"], ["at"])
            # In "no git history" and "never make changes", the word is no command.
            if command != word or (is_alone and word not in programs.ALSO_WORDS):
                yield command


def _named(words: str) -> set[str]:
    return {
        scope
        for scope in SCOPES
        if scope in words or re.search(rf"\b(?:{_ASKS[scope]})\b(?!\.[a-z])", words)
    }
