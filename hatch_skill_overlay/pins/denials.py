"""Read the words of `--intent`, and work out which commands and scopes they forbid a skill.

Words are easily misread, so each phrase that has no effect is handed back, to be shown.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.commands import EVERYDAY_WORDS, KNOWN_PROGRAMS, word_set
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SCOPES,
    SECRETS,
    SHELL,
    WEB_READ,
    WEB_WRITE,
    WRITE_SCOPES,
    Need,
    NeedsFound,
)
from hatch_skill_overlay.pins.wrapper import DENIABLE_COMMAND

_GAP = r"(?: [^ ]+){0,4}? "
_FILES = (
    r"(?:files?|folders?|director(?:y|ies)|disk|file ?system|code(?:base)?|repo(?:sitory)?|project"
    r"|readme|changelog|config\w*|sources?|[\w/-]{1,80}\.(?:md|txt|json|ya?ml|csv|py|[jt]s|html))"
)
_WORDS_FOR_SCOPE = {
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
# Set phrases, each with the scopes that it rules out.
_SET_PHRASES: dict[str, Collection[str]] = {
    r"read[- ]?only|only reads?|no (?:side[- ]effects|changes|writes|writing|modifications)"
    r"(?! (?:to|of|files?)\b)|(?:change|write|modify) nothing"
    r"|(?:not|never|n't|without) (?:chang|modify|writ|touch)\w* anything": WRITE_SCOPES,
    r"offline|air-?gapped|local(?:ly)?[- ]only|only locally": {WEB_READ, WEB_WRITE},
    r"no (?:edits|editing)|(?:not|never|n't) (?:write|edit)(?= *(?:[.,;]|$))": {FS_WRITE},
    r"no git(?: commands| at all)?(?= *(?:[.,;]|$))": {GIT_READ, GIT_WRITE},
    r"no commands": {SHELL},
}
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
_JOINT = re.compile(r",|(?<!\S)(?:or|nor|and)(?!\S)")
_FILLERS = word_set(
    "a an the any anything it them ever to at all do run running use using allowed permitted "
    "for please is are be you i want command commands ok okay"
)
# Whoever forbids one of these verbs names an action, and not all that its scope allows.
_SCOPES_BY_ACTION = {
    **dict.fromkeys(("push", "publish", "deploy", "upload"), (WEB_WRITE,)),
    **dict.fromkeys(("delete", "remove"), (FS_WRITE,)),
    "commit": (GIT_WRITE,),
    "install": (),
}
_SUBCOMMANDS_BY_VERB = {
    **dict.fromkeys(("delete", "remove"), "delete remove rm rmdir shred trash destroy clean"),
    **dict.fromkeys(("open", "file", "make"), "create"),
    "publish": "upload release",
    "deploy": "gh-deploy apply up",
}
_TICKET_STEMS = frozenset({"pr", "issu"})
# These commands are meant even if the skill only says "push it".
_USUAL = ("git push", "git commit", "git rebase", "git merge", "gh pr create", "gh pr merge", "rm")
_USUAL_BY_SCOPE = {WEB_WRITE: "git push", GIT_WRITE: "git commit"}


@dataclass(frozen=True)
class Ban:
    """One thing that is forbidden: whole scopes, commands by name, or an action."""

    phrase: str
    scopes: frozenset[str] = frozenset()
    commands: tuple[str, ...] = ()
    action: tuple[str, ...] = ()
    """The words of the action, with the verb first."""
    action_scopes: frozenset[str] = frozenset()
    """The scopes of which the action is one use."""


@dataclass(frozen=True)
class Intent:
    """What a text asks for and what it forbids, whatever the skill."""

    asked_scopes: frozenset[str]
    asked_stems: frozenset[str]
    """The stems of the words in the phrases that ask."""
    bans: tuple[Ban, ...]
    unclear: tuple[tuple[str, str], ...]
    """Each phrase that may forbid something but is not acted on, with the reason."""


@dataclass
class Denials:
    """The scopes to withhold from one skill, and the commands to deny it."""

    scopes: set[str] = field(default_factory=set)
    commands: set[str] = field(default_factory=set)
    without_effect: list[tuple[str, str]] = field(default_factory=list)
    """Each phrase that has no effect on this skill, with the reason."""


def read_intent(text: str) -> Intent:
    """Parse the text of `--intent` into what it asks for and what it forbids."""
    typed = " ".join(text.replace("\u2019", "'").split())
    asking, forbidding, unclear = _sort_phrases(typed.lower())
    asked = frozenset(scope for phrase in asking for scope in _scopes_mentioned_in(phrase))
    bans = [_read_ban(item, typed, asked) for each in forbidding for item in _list_items(each)]
    for phrase in asking:
        if ruled_out := _scopes_ruled_out(phrase) - asked:
            bans.append(Ban(phrase.strip(" ,"), ruled_out))
    stems = frozenset(stem(word) for phrase in asking for word in _key_words(phrase))
    return Intent(asked, stems, tuple(bans), tuple(unclear))


def find_denials(texts: Iterable[str], found: NeedsFound) -> Denials:
    """Return the commands and scopes that the user's `--intent` texts forbid, taken together."""
    result = Denials()
    needed = {need.scope for need in found.needs}
    effects = []
    for intent in map(read_intent, texts):
        result.without_effect += intent.unclear
        for ban in intent.bans:
            if _is_also_asked_for(ban, intent):
                reason = (
                    "you also ask for the same command, and a command is either allowed or denied"
                )
                result.without_effect.append((ban.phrase, reason))
                continue
            commands = _commands_to_deny(ban, found.commands)
            result.commands |= commands
            result.scopes |= ban.scopes
            effects.append((intent, ban, commands))
    for intent, ban, commands in effects:
        named = {
            s for c in ban.commands if " -" not in c for s in _scopes_of_command(c) & WRITE_SCOPES
        }
        # A scope is withheld once its last use is forbidden.
        unused = (ban.action_scopes | named) & needed - intent.asked_scopes
        unused -= {n.scope for n in found.needs if not _forbids(ban, n, commands, result.commands)}
        result.scopes |= unused
        if not (unused or ban.scopes & needed or (commands and SHELL in needed)):
            is_known = commands or ban.scopes
            why = "the skill does not do that" if is_known else "the skill runs no such command"
            result.without_effect.append((ban.phrase, why))
    result.commands = {c for c in result.commands if not is_denied(c, result.commands - {c})}
    return result


def is_denied(command: str, denied: Iterable[str]) -> bool:
    """Return whether the command starts with the words of any denied command."""
    return any(f"{command} ".startswith(f"{each} ") for each in denied)


def allowed_write_needs(found: NeedsFound, denied: Collection[str]) -> list[Need]:
    """Return the write needs of the skill's commands that remain allowed."""
    writes = (n for n in found.needs if n.scope in WRITE_SCOPES and n.command in found.commands)
    return [need for need in writes if not is_denied(need.command, denied)]


def stem(word: str) -> str:
    """Return the part that `commit`, `commits` and `committing` have in common."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=\w\w)(?:ing|ions?|ments?|e[sd]?|s)$", "", word))


def _sort_phrases(text: str) -> tuple[list[str], list[str], list[tuple[str, str]]]:
    """Return the phrases that ask, those that forbid, and the unclear ones with the reason."""
    asking: list[str] = []
    forbidding: list[str] = []
    unclear: list[tuple[str, str]] = []
    pending = _split(_CLAUSE_END, text)
    while pending:
        clause = pending.pop(0)
        masked = _mask_code(clause)
        turns = filter(None, (_VERDICT.search(masked), _NEGATION.search(masked)))
        if (turn := min(turns, key=re.Match.start, default=None)) is None:
            asking.append(clause)
            continue
        before, after = clause[: turn.start()], clause[turn.end() :]
        if turn.re is _NEGATION and (twice := _TWICE_NEGATIVE.match(after)):
            pending[:0] = [before, after[twice.end() :]]
            continue
        # What follows the next negation is a clause of its own.
        next_turn = rf"(?:,|\band\b)[^,]*?(?:{_NEGATION.pattern}|{_VERDICT.pattern})"
        if again := re.search(next_turn, _mask_code(after)):
            *_, joint = re.finditer(r",|\band\b", _mask_code(after)[: again.end()])
            pending.insert(0, after[joint.end() :])
            after = after[: joint.start()]
        if turn.re is _VERDICT:
            before, phrase = _split_at_subject(before)
            phrase += "anything" if turn[0] == "nothing" else ""
            pending.insert(0, after)
        else:
            phrase, rest = _split_after_objects(after)
            if re.match(r" *(?:and|so)\b", rest) or _scopes_ruled_out(rest):
                asking.append(rest)
            elif rest.strip():
                unclear.append(
                    (rest.strip(), "it is not clear whether that asks for something or forbids it")
                )
        asking.append(before)
        if _EXCEPTION.search(_mask_code(after if turn.re is _VERDICT else phrase)):
            # "Never write files outside docs/" narrows a scope, and so still wants the scope.
            unclear.append(
                (clause.strip(" ,"), "a command cannot be denied only under a condition")
            )
        elif _key_words(phrase):
            forbidding.append(phrase)
        else:
            unclear.append((clause.strip(" ,"), "it does not say what is forbidden"))
    return asking, forbidding, unclear


def _split_at_subject(text: str) -> tuple[str, str]:
    """Split the text before "is forbidden" into the earlier words and the forbidden things."""
    parts = _split(",", text)
    start = len(parts) - 1
    while start and _JOINT.search(parts[-1]):
        if len(parts[start - 1].split()) != 1 and not any(_commands_mentioned_in(parts[start - 1])):
            break
        start -= 1
    return ",".join(parts[:start]), ",".join(parts[start:])


def _split_after_objects(text: str) -> tuple[str, str]:
    """Split the text after "never" into the list of forbidden things and the rest."""
    parts = _split(",", text.rstrip(" ,"))
    end = 1
    for index, part in enumerate(parts):
        if re.search(r"\bn?or\b", part) or (index > 1 and part.startswith(" and ")):
            end = index + 1
    while end < len(parts) and all(
        any(_commands_mentioned_in(p)) for p in parts[end - 1 : end + 1]
    ):
        end += 1
    return ",".join(parts[:end]), ",".join(parts[end:])


def _list_items(phrase: str) -> Iterator[str]:
    """Yield the items of a list. In "read or write files", both verbs get the one object."""
    items = [item.strip(" :") for item in _split(_JOINT, phrase) if _key_words(item)]
    for item in items:
        with_object = " ".join([item, *items[-1].split()[1:]])
        is_verb = len(item.split()) == 1 and not (
            _scopes_mentioned_in(item) or any(_commands_mentioned_in(item))
        )
        yield with_object if is_verb and _scopes_mentioned_in(with_object) else item


def _read_ban(phrase: str, typed: str, asked: frozenset[str]) -> Ban:
    """Return what a lower-case phrase forbids. `typed` is the whole text in its own case."""
    words, named = _key_words(phrase), _scopes_mentioned_in(phrase)
    if words[0] == "force" and stem("".join(words[1:2])) == "push":
        return Ban(phrase, commands=("git push --force", "git push -f"))
    commands = tuple(_in_typed_case(each, typed) for each in _commands_mentioned_in(phrase))
    literal = frozenset(SCOPES).intersection(words)
    ruled_out = _scopes_ruled_out(f"no {phrase}") | _scopes_ruled_out(f"never {phrase}")
    if literal or ruled_out:
        return Ban(phrase, literal or ruled_out - asked, commands)
    if len(words) == 1 and words[0] in KNOWN_PROGRAMS - EVERYDAY_WORDS:
        commands = commands or words
    # In "no publishing to npm", the program only says where.
    if commands and (words[0] == commands[0].split()[0] or " " in commands[0] or "`" in phrase):
        return Ban(phrase, frozenset({SHELL} if commands == ("bash",) else ()), commands)
    verb = next((each for each in _SCOPES_BY_ACTION if stem(each) == stem(words[0])), None)
    action_scopes = named & {GIT_WRITE, WEB_WRITE}
    if verb and not re.match(r"commit (?:history|log)", phrase):
        # "Delete a branch" is about git, and not about files.
        if not (action_scopes and FS_WRITE in _SCOPES_BY_ACTION[verb]):
            action_scopes = frozenset(_SCOPES_BY_ACTION[verb])
        return Ban(phrase, named & {SECRETS}, (), words, action_scopes)
    scopes = named - action_scopes
    if re.search(r"\b(?:network\w*|internet|online)\b", phrase):
        scopes |= {WEB_WRITE}
    if "git access" in phrase:
        scopes |= {GIT_WRITE}
    if commands and not action_scopes:
        return Ban(phrase, scopes - {SHELL}, commands, words)
    return Ban(phrase, scopes, (), words if action_scopes or not scopes else (), action_scopes)


def _in_typed_case(command: str, typed: str) -> str:
    """Restore the case of a command's flags, since `git branch -D` is not `git branch -d`."""
    match = re.search(re.escape(command), typed, re.I) if " -" in command else None
    return f"{command.partition(' ')[0]} {match[0].partition(' ')[2]}" if match else command


def _scopes_mentioned_in(phrase: str) -> frozenset[str]:
    return frozenset(
        scope
        for scope, words in _WORDS_FOR_SCOPE.items()
        if scope in phrase or re.search(rf"\b(?:{words})\b(?!\.[a-z])", phrase)
    )


def _scopes_ruled_out(phrase: str) -> frozenset[str]:
    """Return the scopes that a set phrase such as "offline" rules out."""
    found = (s for each, s in _SET_PHRASES.items() if re.search(rf"\b(?:{each})\b", phrase.strip()))
    return frozenset().union(*found)


def _commands_mentioned_in(phrase: str) -> Iterator[str]:
    for quoted in re.findall("`([^`]+)`", phrase):
        # `.env` and `docs/` are files.
        if DENIABLE_COMMAND.fullmatch(quoted) and re.fullmatch(r"[\w-]+", quoted.split()[0]):
            yield " ".join(quoted.split())
    words = re.findall(r"[\w./-]+|,", re.sub("`[^`]+`", ",", phrase))
    for index, program in enumerate(words):
        if program not in KNOWN_PROGRAMS:
            continue
        following = words[index + 1 :]
        command = shell.Call(program, program, tuple(following)).title.split()
        # Any word may follow a service's name in a sentence, so its command must end in a verb.
        if program in shell.SERVICES:
            ends = (n for n, word in enumerate(command, 1) if word in shell.VERBS_OF_CHANGE)
            command = command[: next(ends, 1)]
        command += takewhile(lambda word: word.startswith("-"), words[index + len(command) :])
        is_alone = not following or following[0] in (",", "or", "and", "nor", "commands", "at")
        # In "no git history" and "never make changes", the word is no command.
        if len(command) > 1 or (is_alone and program not in EVERYDAY_WORDS):
            yield " ".join(command)


def _key_words(phrase: str) -> tuple[str, ...]:
    """Return a phrase's words without fillers such as "the"."""
    phrase = re.sub(r"pull requests?", "pr", phrase).replace("force-", "force ")
    words = re.findall(r"\w+(?:[.-]\w+)*", phrase)
    key_words = tuple(word for word in words if word not in _FILLERS)
    return key_words or tuple(word for word in words if word in ("anything", "commands"))


def _mask_code(text: str) -> str:
    """Hide commands and flags, since the "no" of `--no-verify` is not the sentence's own."""
    return re.sub(r"`[^`]*`|(?<!\S)--?\w[\w-]*", lambda span: "_" * len(span[0]), text)


def _split(pattern: str | re.Pattern[str], text: str) -> list[str]:
    """Split the text at the pattern, but never inside a command or a flag."""
    spans = [match.span() for match in re.finditer(pattern, _mask_code(text))]
    return [text[left[1] : right[0]] for left, right in pairwise([(0, 0), *spans, (len(text), 0)])]


def _is_also_asked_for(ban: Ban, intent: Intent) -> bool:
    """Return whether the action is wanted too, as in "push the branch, but never push to main"."""
    verb, *rest = [stem(word) for word in ban.action] or [""]
    # A bare "never push" always holds, and so does a ban that names its program or ticket.
    if not rest or any(word in _TICKET_STEMS or word in KNOWN_PROGRAMS for word in rest):
        return False
    return verb in intent.asked_stems and bool(ban.action_scopes & intent.asked_scopes)


def _commands_to_deny(ban: Ban, skill_commands: Sequence[str]) -> set[str]:
    """Return the commands that the ban forbids, among the skill's own and well-known ones."""
    by_scope = {command for command in skill_commands if ban.scopes & _scopes_of_command(command)}
    by_scope |= {command for scope, command in _USUAL_BY_SCOPE.items() if scope in ban.scopes}
    by_action = set()
    if ban.action:
        programs = KNOWN_PROGRAMS.intersection(ban.action[1:]) - EVERYDAY_WORDS
        keys = (key for key in shell.SCOPES_BY_COMMAND if len(key) == 2 and key[0] in programs)
        candidates = (*skill_commands, *_USUAL, *map(" ".join, keys))
        by_action = {each for each in candidates if _does_action(each, ban, programs)}
    return set(filter(DENIABLE_COMMAND.fullmatch, by_scope.union(by_action or ban.commands)))


def _does_action(command: str, ban: Ban, programs: Collection[str]) -> bool:
    """Return whether the command has the action's verb, and its program or object if named."""
    words, action = command.split(), [stem(word) for word in ban.action]
    stems = set(map(stem, words))
    synonyms = (each for verb, each in _SUBCOMMANDS_BY_VERB.items() if stem(verb) == action[0])
    verbs = {action[0], *map(stem, next(synonyms, "").split())}
    is_plain_deletion = FS_WRITE in ban.action_scopes and len(action) == 1
    scopes = WRITE_SCOPES if is_plain_deletion else ban.action_scopes or WRITE_SCOPES
    return (
        not verbs.isdisjoint(stems)
        and (not programs or words[0] in programs)
        and _TICKET_STEMS.intersection(action) <= stems
        and bool(_scopes_of_command(command) & scopes)
        # "Never create a release" is not about `gh pr create`.
        and (bool(ban.action_scopes or programs) or stems.issuperset(action))
    )


def _forbids(ban: Ban, need: Need, ban_commands: Collection[str], denied: Collection[str]) -> bool:
    """Return whether the ban or a denied command rules out this need of the skill."""
    if need.command and is_denied(need.command, denied):
        return True
    if not ban_commands:
        # For "never post" there is only the scope, unless a command plainly has another use of it.
        return need.scope != FS_WRITE and need.scope not in _scopes_of_command(need.command)
    if need.command or not (ban.action or ban.commands):
        return False
    verb = stem(ban.action[0] if ban.action else ban.commands[0].split()[-1])
    return verb in map(stem, re.findall("[a-z]+", need.evidence.excerpt.lower()))


def _scopes_of_command(command: str) -> set[str]:
    call = shell.parse_call(command.split())
    return shell.scopes_of_call(call) if call else set()
