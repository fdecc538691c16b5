"""What a sentence about a purpose asks for, and what it rules out."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

from hatch_skill_overlay.pins.needs import programs
from hatch_skill_overlay.pins.needs.commands import Call, call_of, scopes_of_call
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
    r"no git(?! (?:push|commit|reset|rebase|merge|checkout|clean))": {GIT_READ, GIT_WRITE},
    r"no commands": {SHELL},
}
_NO_NETWORK = re.compile(r"\b(?:network\w*|internet|online)\b")
_CLAUSE_END = re.compile(r"[.;!?](?: |$)|\b(?:but|then|just|only|instead)\b|, and\b")
_NEGATION = re.compile(r"\b(?:no|not|never|without|cannot|nor|avoid)\b|n['\u2019]t\b")
_EXCEPTION = re.compile(r"\b(?:outside|except|other than|unless|beyond|besides)\b")
_QUOTED = re.compile(r"`([^`]+)`")
# What these scopes mean above all, even if the skill only says "push it".
_USUAL_COMMANDS = {WEB_WRITE: "git push", GIT_WRITE: "git commit"}


def scopes_of_intent(text: str) -> set[str]:
    return {scope for wanted, _ in _clauses(text) for scope in _named(wanted)}


def ruled_out_by_intent(text: str) -> set[str]:
    scopes: set[str] = set()
    for _, refused in _clauses(text):
        # "Never write files outside docs/" narrows a scope, and so still wants it.
        if not _EXCEPTION.search(refused):
            # So does "never `git push --force`".
            scopes |= _named(re.sub(r"(?:`[^`]*|\b\w+) --?[a-z][^`,]*`?", "", refused))
            if _NO_NETWORK.search(refused):
                scopes.add(WEB_WRITE)
    for pattern, limited in _LIMITS.items():
        if re.search(rf"(?:\b|(?=n't))(?:{pattern})\b", text.lower()):
            scopes |= limited - scopes_of_intent(text)
    return scopes


def commands_ruled_out(text: str, commands: Iterable[str]) -> set[str]:
    """The commands that an intent forbids by name, and those of `commands` whose scope it does."""
    scopes = ruled_out_by_intent(text)
    calls = filter(None, (call_of(command.split()) for command in commands))
    found = {call.title for call in calls if scopes & scopes_of_call(call, is_piped=False)}
    found |= {command for scope, command in _USUAL_COMMANDS.items() if scope in scopes}
    for _, refused in _clauses(text):
        if not _EXCEPTION.search(refused):
            found.update(_commands_in(refused))
    # The clauses are in lower case, and `git branch -D` is not `git branch -d`.
    typed = (re.search(re.escape(each), text, re.I) if " -" in each else None for each in found)
    found = {match[0] if match else each for each, match in zip(found, typed, strict=True)}
    return {each for each in found if not any(each.startswith(f"{other} ") for other in found)}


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
            is_alone = following in ([], [","], ["or"], ["and"], ["nor"], ["commands"])
            # In "no git history" and "never make changes", the word is no command.
            if command != word or (is_alone and word not in programs.ALSO_WORDS):
                yield command


def _clauses(text: str) -> list[tuple[str, str]]:
    """Each clause, cut in two where it turns negative."""
    clauses = _CLAUSE_END.split(" ".join(text.lower().split()))
    halves = ([*_NEGATION.split(clause, maxsplit=1), ""] for clause in clauses)
    return [(half[0], half[1]) for half in halves]


def _named(words: str) -> set[str]:
    return {
        scope
        for scope in SCOPES
        if scope in words or re.search(rf"\b(?:{_ASKS[scope]})\b(?!\.[a-z])", words)
    }
