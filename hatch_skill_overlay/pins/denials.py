"""What the prohibitions of an intent come to for one skill: commands to deny, scopes to withhold.

Words are easily misread, so whatever has no effect is handed back, to be shown.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from hatch_skill_overlay.pins.needs import programs
from hatch_skill_overlay.pins.needs.commands import call_of, scopes_of_call
from hatch_skill_overlay.pins.needs.intent import Ban, Intent, read_intent, stem
from hatch_skill_overlay.pins.needs.model import FS_WRITE, GIT_WRITE, WEB_WRITE, Need, NeedsFound
from hatch_skill_overlay.pins.scopes import COMMAND, SHELL

_CHANGES = frozenset({FS_WRITE, GIT_WRITE, WEB_WRITE})
_DELETING = "delete remove rm rmdir shred trash destroy clean"
_SAME_AS = {
    stem(verb): {stem(word) for word in words.split()}
    for verb, words in {
        "delete": _DELETING,
        "remove": _DELETING,
        "open": "create",
        "file": "create",
        "make": "create",
        "publish": "upload release",
        "deploy": "gh-deploy apply up",
    }.items()
}
_TICKETS = frozenset(map(stem, ("pr", "issue")))
# These are meant even if the skill only says "push it".
_USUAL = ("git push", "git commit", "git rebase", "git merge", "gh pr create", "gh pr merge", "rm")
_USUAL_OF_SCOPE = {WEB_WRITE: "git push", GIT_WRITE: "git commit"}


@dataclass
class Denials:
    scopes: set[str] = field(default_factory=set)
    commands: set[str] = field(default_factory=set)
    idle: list[tuple[str, str]] = field(default_factory=list)
    """Each phrase that has no effect on this skill, with the reason."""


def denials(texts: Iterable[str], found: NeedsFound, needs: Sequence[Need] = ()) -> Denials:
    """What the texts forbid a skill that has these further needs. None undoes another."""
    result, needs = Denials(), (*found.needs, *needs)
    needed = {need.scope for need in needs}
    effects = []
    for intent in map(read_intent, filter(None, texts)):
        result.idle += intent.doubts
        for ban in intent.bans:
            if _is_also_asked(ban, intent):
                reason = "the same action is asked for, and a denial cannot tell the two apart"
                result.idle.append((ban.phrase, reason))
                continue
            commands = _commands_of(ban, found.commands)
            result.commands |= commands
            result.scopes |= ban.scopes
            effects.append((intent, ban, commands))
    for intent, ban, commands in effects:
        named = {s for c in ban.commands if " -" not in c for s in scopes_of_command(c) & _CHANGES}
        # A scope goes with its last use.
        spent = {
            scope
            for scope in (ban.within | named) & needed - intent.asked
            if all(_is_meant(n, ban, commands, result.commands) for n in needs if n.scope == scope)
        }
        result.scopes |= spent
        if not (spent or ban.scopes & needed or (commands and SHELL in needed)):
            is_known = commands or ban.scopes
            reason = (
                "the skill shows no need for it" if is_known else "it fits none of its commands"
            )
            result.idle.append((ban.phrase, reason))
    result.commands = {c for c in result.commands if not is_denied(c, result.commands - {c})}
    return result


def is_denied(command: str, denied: Iterable[str]) -> bool:
    return any(f"{command} ".startswith(f"{each} ") for each in denied)


def scopes_of_command(command: str) -> set[str]:
    call = call_of(command.split())
    return scopes_of_call(call, is_piped=False) if call else set()


def left_free(found: NeedsFound, denied: Collection[str]) -> list[Need]:
    """The needs to change something, of the skill's commands that are not wholly denied."""
    changes = (n for n in found.needs if n.scope in _CHANGES and n.command in found.commands)
    return [need for need in changes if not is_denied(need.command, denied)]


def _is_also_asked(ban: Ban, intent: Intent) -> bool:
    """As in "push the branch, but never push to main". A bare "never push" always holds."""
    verb, *rest = [stem(word) for word in ban.words] or [""]
    is_told_apart = any(word in _TICKETS or word in programs.KNOWN for word in rest)
    return bool(rest and ban.within & intent.asked) and verb in intent.wanted and not is_told_apart


def _commands_of(ban: Ban, own: Sequence[str]) -> set[str]:
    whole = {command for command in own if ban.scopes & scopes_of_command(command)}
    whole |= {command for scope, command in _USUAL_OF_SCOPE.items() if scope in ban.scopes}
    named = set(ban.commands)
    if ban.words:
        places = {w for w in ban.words[1:] if w in programs.KNOWN and w not in programs.ALSO_WORDS}
        known = (" ".join(key) for key in programs.SCOPES_OF if len(key) == 2 and key[0] in places)
        fitting = {each for each in (*own, *_USUAL, *known) if _fits(each, ban, places)}
        named = fitting or named
    return {command for command in whole | named if COMMAND.fullmatch(command)}


def _fits(command: str, ban: Ban, places: Collection[str]) -> bool:
    """Whether the command is the action: it has the verb, and the program or object if named."""
    words, said = command.split(), [stem(word) for word in ban.words]
    stems, scopes = set(map(stem, words)), scopes_of_command(command)
    verbs = {said[0], *_SAME_AS.get(said[0], ())}
    is_plain_deletion = FS_WRITE in ban.within and len(said) == 1
    return (
        not verbs.isdisjoint(stems)
        and (not places or words[0] in places)
        and _TICKETS.intersection(said) <= stems
        and bool(scopes & (_CHANGES if is_plain_deletion else ban.within or _CHANGES))
        # "Never create a release" is not about `gh pr create`.
        and (bool(ban.within or places) or stems.issuperset(said))
    )


def _is_meant(need: Need, ban: Ban, commands: Collection[str], denied: Collection[str]) -> bool:
    """Whether the need is no more than what is forbidden."""
    if need.command and is_denied(need.command, denied):
        return True
    if not commands:
        # For "never post" there is only the scope, unless a command plainly has another use of it.
        return need.scope != FS_WRITE and need.scope not in scopes_of_command(need.command)
    verb = stem(ban.words[0] if ban.words else ban.commands[0].split()[-1])
    said = map(stem, re.findall("[a-z]+", need.evidence.excerpt.lower()))
    return not need.command and verb in said
