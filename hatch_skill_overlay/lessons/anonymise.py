"""Put placeholders for what tells of a person or a machine, before a note is shared."""

from __future__ import annotations

import getpass
import ipaddress
import platform
import re
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

HOME, USER, HOST, EMAIL, ADDRESS = PLACEHOLDERS = "~", "<user>", "<host>", "<email>", "<ip>"

_NAME = r"[^\W_](?:[\w.-]*\w)?"
_HOME = re.compile(
    r"(?:(?<![\w.~])(?<!:/)(?:/mnt)?(?:/\w+)?/(?:home|Users)/|\b[A-Za-z]:[\\/]+(?i:Users)[\\/]+)"
    rf"({_NAME}(?: [A-Z]\w+(?=[\\/]))?)"
)
_LOGIN = re.compile(rf"(?<![\w.+@-])(?!git@)(\w[\w.+-]*)@({_NAME})")
_MAIL_DOMAIN = re.compile(r"(?!\dx\.).+\.[^\W\d_]{2,}")
_SSH = r"\b(?:ssh|sftp|mosh)(?: +-\S+(?: +[^\s-]\S*)??){0,8} +"
_REACH = 200
_BEFORE_A_LOGIN = re.compile(rf"(?:{_SSH}|//)$")
_AFTER_A_LOGIN = re.compile(r":[~/\w]| ~|(?: \S+)?(?: ?[$%#](?!\S)|\])")
"""A path, or the rest of a shell's prompt."""
_HOST_IN_PLACE = re.compile(rf"(\b(\w+)://(?:[^\s/@]*@)?|{_SSH}(?=\w*[\d.-]))({_NAME})(?![\w@])")
_DOTTED_HOST = re.compile(
    r"(?<![\w.-])(?:[a-z\d-]+\.)+"
    r"(?:local|internal|corp|lan|intranet|com|net|io|dev|cloud|app|ai|co|eu|uk|de|fr|nl|ch|jp|ca|us)"
    r"(?![\w(-]|\.\w)",
    re.IGNORECASE,
)
_PUBLIC_HOST = re.compile(
    r"(?:(?:www|docs|api)\.)?[^.]+\.(?!local|internal|corp|lan|intranet)[^.]+"
    r"|.+\.(?:org|(?:github|google|microsoft)\w*\.com)"
    r"|localhost|host\.docker\.internal|threading\.local|[\d.]+",
    re.IGNORECASE,
)
_ADDRESS = re.compile(
    r"(?<![\w.])(?<!==)(?<!version )(?!\d\.(?:\d+\.)?0\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
    r"|(?<!\w)(?<![\d:]:)[\da-fA-F]{4}:[\da-fA-F:]*[\da-fA-F](?!\w)"
)
"""Not what reads more like a version, as `4.8.0.76` does."""
_ANYBODY = frozenset(
    {"root", "user", "home", "admin", "dev", "deploy", "test", "app", "node", "runner", "ubuntu"}
    | {"postgres", "localhost"}
)
"""Names of accounts and machines that are everyday words in a note, and give nobody away."""


class Anonymised(NamedTuple):
    text: str
    placeholders: tuple[str, ...]
    """Those that were put in."""


def anonymise(text: str, home: Path) -> Anonymised:
    """A name that one place gives away goes everywhere, unless it may be an everyday word."""
    users = {home.name, *_HOME.findall(text)}
    hosts = {platform.node(), platform.node().partition(".")[0]}
    with suppress(KeyError, OSError):
        users.add(getpass.getuser())

    def host(name: str) -> str:
        if not name.isalpha():
            hosts.add(name)
        return HOST

    def login(found: re.Match[str]) -> str:
        is_mail, (start, stop) = _MAIL_DOMAIN.fullmatch(found[2]), found.span()
        is_prompt = _AFTER_A_LOGIN.match(found.string, stop) and not is_mail
        if is_prompt or _BEFORE_A_LOGIN.search(found.string, max(start - _REACH, 0), start):
            users.add(found[1])
            return f"{USER}@{host(found[2])}"
        return EMAIL if is_mail else found[0]

    def in_place(found: re.Match[str]) -> str:
        start, scheme, name = found.groups()
        return found[0] if name == scheme or _PUBLIC_HOST.fullmatch(name) else start + host(name)

    result = text
    if home.name:
        result = re.sub(rf"(?<![\w.~]){re.escape(str(home))}(?![\w-])", HOME, result)
    result = _LOGIN.sub(login, _HOME.sub(HOME, result))
    result = _ADDRESS.sub(lambda found: ADDRESS if _is_routed(found[0]) else found[0], result)
    result = _HOST_IN_PLACE.sub(in_place, result)
    hosts.update(filterfalse(_PUBLIC_HOST.fullmatch, _DOTTED_HOST.findall(result)))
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
