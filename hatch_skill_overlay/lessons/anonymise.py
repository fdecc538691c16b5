"""Put placeholders for what tells of a person or a machine, before a note is shared."""

from __future__ import annotations

import getpass
import ipaddress
import platform
import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HOME, USER, HOST, EMAIL, ADDRESS = PLACEHOLDERS = "~", "<user>", "<host>", "<email>", "<ip>"

_NAME = r"[^\W_](?:[\w.-]*\w)?"
_HOME = re.compile(
    rf"(?:(?<![\w.~])(?:/mnt/\w|/\w|/var)?/(?:home|Users)/|\b[A-Za-z]:[\\/]+(?i:Users)[\\/]+)"
    rf"({_NAME}(?: [A-Z]\w+(?=[\\/]))?)"
)
_LOGIN = re.compile(rf"(?<![\w.+@-])(\w[\w.+-]*)@({_NAME})")
_MAIL_DOMAIN = re.compile(r"(?!\dx\.).+\.[^\W\d_]{2,}")
_REMOTE_COMMAND = re.compile(r"\b(?:ssh|scp|sftp|rsync|mosh)\b[^\n`]*$|//$")
_URL_HOST = re.compile(rf"\w://(?:[^\s/@]*@)?({_NAME})")
_DOTTED_HOST = re.compile(
    r"(?<![\w.-])(?:[a-z\d-]+\.)+(?:(local|internal|corp|lan|intranet)|com|net|org|io|dev|cloud)"
    r"(?![\w(-]|\.\w)"
)
_PUBLIC_HOST = re.compile(r"localhost|host\.docker\.internal|(?:(?:www|docs|api)\.)?[^.]+\.[^.]+")
_ADDRESS = re.compile(
    r"(?<![\w.=])(?<!version )\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
    r"|(?<=[^=]=)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
    r"|(?<![\w:])[\da-fA-F]{4}:[\da-fA-F:]*[\da-fA-F](?!\w)"
)
_ANYBODY = frozenset(
    {"root", "user", "admin", "git", "dev", "test", "app", "node", "runner", "ubuntu", "localhost"}
)
"""Names of accounts and machines that are everyday words in a note, and give nobody away."""


class Anonymised(NamedTuple):
    text: str
    placeholders: tuple[str, ...]
    """Those that were put in."""


def anonymise(text: str, home: Path) -> Anonymised:
    """A name that one place gives away, such as a home path, is replaced wherever it stands."""
    users, hosts = {home.name, *_HOME.findall(text)}, {platform.node()}
    with suppress(KeyError, OSError):
        users.add(getpass.getuser())

    def login(found: re.Match[str]) -> str:
        before, after = found.string[: found.start()], found.string[found.end() :]
        is_remote = _REMOTE_COMMAND.search(before) or re.match(r":[~/\w]| ~", after)
        if found[1] == "git" or not (is_remote or _MAIL_DOMAIN.fullmatch(found[2])):
            return found[0]
        if not is_remote:
            return EMAIL
        users.add(found[1])
        hosts.add(found[2])
        return f"{USER}@{HOST}"

    result = text
    if home.name:
        result = re.sub(rf"(?<![\w.~]){re.escape(str(home))}(?![\w-])", HOME, result)
    result = _LOGIN.sub(login, _HOME.sub(HOME, result))
    result = _ADDRESS.sub(lambda found: ADDRESS if _is_routed(found[0]) else found[0], result)
    for found in (*_URL_HOST.finditer(result), *_DOTTED_HOST.finditer(result)):
        name = found[1] if found.re is _URL_HOST else found[0]
        is_private = found.re is _DOTTED_HOST and found[1] and "docker" not in name
        if is_private or not (_PUBLIC_HOST.fullmatch(name) or name.replace(".", "").isdigit()):
            hosts.add(name)
    hosts.add(platform.node().partition(".")[0])
    result = _without_names(_without_names(result, hosts, HOST), users, USER)
    return Anonymised(result, tuple(p for p in PLACEHOLDERS if result.count(p) > text.count(p)))


def _is_routed(text: str) -> bool:
    """Whether it is an IP address, and not one that every machine has."""
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    return not (address.is_loopback or address.is_unspecified or address.is_reserved)


def _without_names(text: str, names: set[str], placeholder: str) -> str:
    for name in sorted(names - _ANYBODY, key=lambda name: (-len(name), name)):
        if len(name) > 2:
            text = re.sub(rf"(?i)(?<![\w<]){re.escape(name)}(?!\w)", placeholder, text)
    return text
