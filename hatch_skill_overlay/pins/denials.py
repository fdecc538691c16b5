"""Read the words of `--intent`, and work out which commands and scopes they forbid a skill.

Words are easily misread, so each phrase that has no effect is handed back, to be shown.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile

from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.commands import EVERYDAY_WORDS, KNOWN_PROGRAMS, word_set
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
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
_NETWORK = r"network\w*|internet|online"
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
    WEB_READ: rf"{_NETWORK}|web(?:sites?| ?pages?)?|urls?|https?|news|rss"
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
    r"(?! (?:to|of|files?)\b)|no (?:chang|modify|writ|touch)\w* anything": WRITE_SCOPES,
    r"offline|air-?gapped|local(?:ly)?[- ]only|only locally"
    rf"|no{_GAP}(?:{_NETWORK})": {WEB_READ, WEB_WRITE},
    r"no (?:edits?|editing|write)$": {FS_WRITE},
    r"no git(?: commands| at all| access)?$": {GIT_READ, GIT_WRITE},
    r"no commands|no (?:\w+ )?bash": {SHELL},
}
# A word inside a flag, such as the "no" of `--no-verify`, is not the sentence's own.
_NEGATION = (
    r"(?<![\w-])(?:no|not|never|without|cannot|neither|avoid|dont|forbid(?:den)?|deny|disallow"
    r"|prohibit(?:ed)?|nothing|\w+n't)(?![\w-])"
)
_CONDITION = re.compile(
    r"(?<!\S)(?:outside|except|other than|unless|beyond|besides|without|until|before|if|when)\b"
)
_VERDICT = (
    r" (?:(?:is|are) (?:\w+ly )?)?(?:forbidden|prohibited|banned|disallowed|off[- ]limits"
    r"|(?:isn't|aren't|not|never) (?:allowed|permitted|ok|okay)|(?<=is |re )(?:denied|blocked)"
    r"|(?:must|should|may) (?:not|never) (?:be \w+|happen))\b(?! to\b|:)"
)
_SUBJECT = r"(?:[\w-]+, )+[^,;]* or [^,;]+?|(?:(?!\. |but )[^,;])+?"
# These drop a double negative, and turn "push nothing" and "push is forbidden" into "no push".
_REWRITES = {
    rf"{_NEGATION} (?:forget|hesitate|fail|skip|omit|forbid|prohibit)\b": "",
    r"(\w+) nothing\b": r"no \1 anything",
    rf" and (?=[^,;.]*{_VERDICT})": " or ",
    rf"(?:^|(?<=[,;.] )|(?<=but ))({_SUBJECT}){_VERDICT}": r"; no \1",
}
_CLAUSE_END = re.compile(
    r"(?<! )[.!?](?: |$)|;| [-\u2013\u2014] |\b(?:but|then|instead)\b|, (?=(?:only|just|so)\b)"
    rf"|(?:,|\band\b)(?=(?:(?!\band\b)[^,;.])*{_NEGATION})"  # The last joint before a negation.
)
_FILLERS = word_set(
    "a an the any anything it them ever to at all do run running use using allowed permitted "
    "for please is are be you i want command commands ok okay"
)
# Whoever forbids one of these verbs names an action, and not all that its scope allows.
_SCOPES_BY_VERB = {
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
    scopes: Collection[str] = ()
    commands: Collection[str] = ()
    action: tuple[str, ...] = ()
    """The words of the action, with the verb first."""
    used_scopes: frozenset[str] = frozenset()
    """The scopes of which the action or the commands are one use."""


@dataclass
class Intent:
    """What a text asks for and what it forbids, whatever the skill."""

    asked_scopes: set[str] = field(default_factory=set)
    bans: list[Ban] = field(default_factory=list)
    unclear: list[tuple[str, str]] = field(default_factory=list)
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
    asking, forbidding, unclear = _sort_phrases(text)
    intent = Intent({scope for phrase in asking for scope in _scopes_named(phrase)}, [], unclear)
    for phrase in asking:
        if ruled_out := _scopes_ruled_out(phrase) - intent.asked_scopes:
            intent.bans.append(Ban(phrase.strip(" ,"), ruled_out))
    asked_stems = {_stem(word) for phrase in asking for word in _key_words(phrase)}
    for ban in (_read_ban(phrase, intent.asked_scopes) for phrase in forbidding):
        verb, *objects = list(map(_stem, ban.action)) or [""]
        # As in "push the branch, but never push to main". A bare "never push" always holds.
        is_partial = objects and _TICKET_STEMS.union(KNOWN_PROGRAMS).isdisjoint(objects)
        if is_partial and verb in asked_stems and ban.used_scopes & intent.asked_scopes:
            reason = "you also ask for the same command, and a command is either allowed or denied"
            intent.unclear.append((ban.phrase, reason))
        else:
            intent.bans.append(ban)
    return intent


def find_denials(texts: Iterable[str], found: NeedsFound) -> Denials:
    """Return the commands and scopes that the user's `--intent` texts forbid, taken together."""
    intents, needed = list(map(read_intent, texts)), {need.scope for need in found.needs}
    denied = {c for intent in intents for ban in intent.bans for c in _commands_to_deny(ban, found)}
    result = Denials(commands={each for each in denied if not is_denied(each, denied - {each})})
    for intent in intents:
        result.without_effect += intent.unclear
        for ban in intent.bans:
            commands = _commands_to_deny(ban, found)
            # A scope is withheld once its last use is forbidden.
            left = (need for need in found.needs if not is_denied(need.command, denied))
            used = {need.scope for need in left if not _forbids(ban, need, bool(commands))}
            withheld = {*ban.scopes, *(ban.used_scopes & needed - used - intent.asked_scopes)}
            result.scopes |= withheld
            if not (withheld & needed or (commands and SHELL in needed)):
                is_known = commands or withheld
                why = "the skill does not do that" if is_known else "the skill runs no such command"
                result.without_effect.append((ban.phrase, why))
    return result


def is_denied(command: str, denied: Iterable[str]) -> bool:
    """Return whether the command starts with the words of any denied command."""
    return any(f"{command} ".startswith(f"{each} ") for each in denied)


def allowed_write_needs(found: NeedsFound, denied: Collection[str]) -> list[Need]:
    """Return the write needs of the skill's commands that remain allowed."""
    writes = (n for n in found.needs if n.scope in WRITE_SCOPES and n.command in found.commands)
    return [need for need in writes if not is_denied(need.command, denied)]


def _sort_phrases(text: str) -> tuple[list[str], list[str], list[tuple[str, str]]]:
    """Return the phrases that ask, those that forbid, and the unclear ones with the reason."""
    # Flags keep their case, since `git branch -D` is not `git branch -d`.
    words = text.replace("\u2019", "'").split()
    text = " ".join(word if word.startswith("-") else word.lower() for word in words)
    for pattern, replacement in _REWRITES.items():
        text = re.sub(pattern, replacement, text)
    asking, forbidding, unclear = [], list[str](), []
    for clause in _CLAUSE_END.split(text):
        before, *negated = re.split(_NEGATION, clause, maxsplit=1)
        asking.append(before)
        if not negated:
            continue
        listed, rest = _split_after_list(negated[0])
        if _CONDITION.search(listed):
            reason = "a command cannot be denied only under a condition"
            unclear.append((clause.strip(" ,"), reason))
        elif _key_words(listed):
            forbidding += _list_items(listed)
        else:
            unclear.append((clause.strip(" ,"), "it does not say what is forbidden"))
        if rest.startswith(" and ") or _scopes_ruled_out(rest):
            asking.append(rest)
        elif rest := rest.strip(" ,"):
            unclear.append((rest, "it is not clear whether that asks for something or forbids it"))
    return asking, forbidding, unclear


def _split_after_list(text: str) -> tuple[str, str]:
    """Split the text after "never" into the list of forbidden things and the rest."""
    parts, end = text.split(","), 1
    for index, part in enumerate(parts):
        is_last_item = re.search(r"\bn?or\b", part) or (index > 1 and part.startswith(" and "))
        pair = parts[index - 1 : index + 1]
        if is_last_item or (index == end and all(any(_commands_named(each)) for each in pair)):
            end = index + 1
    return ",".join(parts[:end]), ",".join(parts[end:])


def _list_items(phrase: str) -> Iterator[str]:
    """Yield the items of a list. In "read or write files", both verbs get the one object."""
    items = [item.strip(" :") for item in re.split(r",| (?:n?or|and) ", phrase) if _key_words(item)]
    for item in items:
        with_object = " ".join([item, *items[-1].split()[1:]])
        is_verb = " " not in item and not (_scopes_named(item) or any(_commands_named(item)))
        yield with_object if is_verb and _scopes_named(with_object) else item


def _read_ban(phrase: str, asked: set[str]) -> Ban:
    """Return what a phrase forbids. A set phrase spares the scopes that are `asked` for."""
    words, named, commands = _key_words(phrase), _scopes_named(phrase), [*_commands_named(phrase)]
    if words[0] == "force" and _stem("".join(words[1:2])) == "push":
        return Ban(phrase, commands=("git push --force", "git push -f"))
    if scopes := named.intersection(words) or _scopes_ruled_out(f"no {phrase}") - asked:
        return Ban(phrase, scopes, commands)
    # In "no publishing to npm", the program only says where.
    if commands and (words[0] in commands or " " in commands[0] or "`" in phrase):
        used = (scope for each in commands if " -" not in each for scope in _scopes_of(each))
        return Ban(phrase, (), commands, used_scopes=WRITE_SCOPES.intersection(used))
    used_scopes = named & {GIT_WRITE, WEB_WRITE}
    verb = next((each for each in _SCOPES_BY_VERB if _stem(each) == _stem(words[0])), None)
    if verb and not re.match(r"commit (?:history|log)", phrase):
        # "Delete a branch" is about git, and not about files.
        used_scopes = used_scopes or frozenset(_SCOPES_BY_VERB[verb])
        return Ban(phrase, named & {SECRETS}, (), words, used_scopes)
    if commands and not used_scopes:
        return Ban(phrase, named - {SHELL}, commands, words)
    is_action = used_scopes or not named
    return Ban(phrase, named - used_scopes, (), words if is_action else (), used_scopes)


def _scopes_named(phrase: str) -> frozenset[str]:
    """Return the scopes that a phrase names, by their own names or in everyday words."""
    return frozenset(
        scope
        for scope, words in _WORDS_FOR_SCOPE.items()
        if scope in phrase or re.search(rf"\b(?:{words})\b(?!\.[a-z])", phrase)
    )


def _scopes_ruled_out(phrase: str) -> frozenset[str]:
    """Return the scopes that a set phrase such as "offline" rules out."""
    found = (s for each, s in _SET_PHRASES.items() if re.search(rf"\b(?:{each})\b", phrase.strip()))
    return frozenset().union(*found)


def _commands_named(phrase: str) -> Iterator[str]:
    """Yield the commands in backticks, and those that start with a well-known program."""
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
        is_alone = not following or following[0] in (",", "commands", "at", "for")
        # In "no git history" and "never make changes", the word is no command.
        if len(command) > 1 or (is_alone and program not in EVERYDAY_WORDS):
            yield " ".join(command)


def _key_words(phrase: str) -> tuple[str, ...]:
    """Return a phrase's words without fillers such as "the"."""
    phrase = re.sub(r"pull requests?", "pr", phrase).replace("force-", "force ")
    words = re.findall(r"\w+(?:[.-]\w+)*", phrase)
    key_words = tuple(word for word in words if word not in _FILLERS)
    return key_words or tuple(word for word in words if word in ("anything", "commands"))


def _stem(word: str) -> str:
    """Return the part that `commit`, `commits` and `committing` have in common."""
    return re.sub(r"(.)\1$", r"\1", re.sub(r"(?<=\w\w)(?:ing|ions?|ments?|e[sd]?|s)$", "", word))


def _commands_to_deny(ban: Ban, found: NeedsFound) -> set[str]:
    """Return the commands that the ban forbids, among the skill's own and well-known ones."""
    by_scope = {each for each in found.commands if not _scopes_of(each).isdisjoint(ban.scopes)}
    by_scope |= {command for scope, command in _USUAL_BY_SCOPE.items() if scope in ban.scopes}
    programs = KNOWN_PROGRAMS.intersection(ban.action[1:]) - EVERYDAY_WORDS
    keys = (key for key in shell.SCOPES_BY_COMMAND if len(key) == 2 and key[0] in programs)
    candidates = (*found.commands, *_USUAL, *map(" ".join, keys)) if ban.action else ()
    by_action = {each for each in candidates if _does_action(each, ban, programs)}
    return set(filter(DENIABLE_COMMAND.fullmatch, by_scope.union(by_action or ban.commands)))


def _does_action(command: str, ban: Ban, programs: Collection[str]) -> bool:
    """Return whether the command has the action's verb, and its program or object if named."""
    words, action = command.split(), [_stem(word) for word in ban.action]
    stems = set(map(_stem, words))
    synonyms = (each for verb, each in _SUBCOMMANDS_BY_VERB.items() if _stem(verb) == action[0])
    verbs = {action[0], *map(_stem, next(synonyms, "").split())}
    is_plain_deletion = FS_WRITE in ban.used_scopes and len(action) == 1
    scopes = WRITE_SCOPES if is_plain_deletion else ban.used_scopes or WRITE_SCOPES
    return (
        not verbs.isdisjoint(stems)
        and (not programs or words[0] in programs)
        and _TICKET_STEMS.intersection(action) <= stems
        and bool(_scopes_of(command) & scopes)
        # "Never create a release" is not about `gh pr create`.
        and (bool(ban.used_scopes or programs) or stems.issuperset(action))
    )


def _forbids(ban: Ban, need: Need, has_commands: bool) -> bool:
    """Return whether the ban rules out a need that no denied command covers."""
    if not has_commands:
        # For "never post" there is only the scope, unless a command plainly has another use of it.
        return need.scope != FS_WRITE and need.scope not in _scopes_of(need.command)
    verbs = {_stem(each.split()[-1]) for each in ban.action[:1] or ban.commands}
    words = re.findall("[a-z]+", need.excerpt.lower())
    return not need.command and not verbs.isdisjoint(map(_stem, words))


def _scopes_of(command: str) -> set[str]:
    call = shell.parse_call(command.split())
    return shell.scopes_of_call(call) if call else set()
