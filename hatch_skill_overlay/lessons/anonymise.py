"""Replace the names of people and machines with placeholders, before a note is shared."""

from __future__ import annotations

import getpass
import ipaddress
import platform
import re
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

_PLACEHOLDERS = "~", "<user>", "<host>", "<email>", "<ip>"

_NAME = r"[^\W_](?:[\w.-]*\w)?"
_HOME = re.compile(
    r"(?:(?<![\w.~])(?<!:/)(?:/mnt)?(?:/\w+)?/(?:home|Users)/|\b[A-Za-z]:[\\/]+(?i:Users)[\\/]+)"
    rf"({_NAME}(?: [A-Z]\w+(?=[\\/]))?)"
)
_LOGIN = re.compile(rf"(?<![\w.+@-])(?!git@)(\w[\w.+-]*)@({_NAME})")
_MAIL_DOMAIN = re.compile(r"(?!\dx\.).+\.[^\W\d_]{2,}")
_SSH = r"\b(?:ssh|sftp|mosh)(?: +-\S+(?: +[^\s-]\S*)??){0,8} +"
_BEFORE_A_LOGIN = re.compile(rf"(?:{_SSH}|//)$")
_AFTER_A_LOGIN = re.compile(r":[~/\w]| ~|(?: \S+)?(?: ?[$%#](?!\S)|\])")
"""A path, or the rest of a shell's prompt."""
_HOST_IN_ADDRESS = re.compile(rf"(\b(\w+)://(?:[^\s/@]*@)?|{_SSH}(?=\w*[\d.-]))({_NAME})(?![\w@])")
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
_IP = re.compile(
    r"(?<![\w.])(?<!==)(?<!version )(?!\d\.(?:\d+\.)?0\.)\d{1,3}(?:\.\d{1,3}){3}(?!\w|\.\d)"
    r"|(?<!\w)(?<![\d:]:)[\da-fA-F]{4}:[\da-fA-F:]*[\da-fA-F](?!\w)"
)
"""An IP address, unless it reads more like a version, as `4.8.0.76` does."""
_COMMON_NAMES = frozenset(
    {"root", "user", "home", "admin", "dev", "deploy", "test", "app", "node", "runner", "ubuntu"}
    | {"postgres", "localhost"}
)
"""Names of accounts and machines that are everyday words in a note, and give nobody away."""


def anonymise(text: str, home: Path) -> tuple[str, tuple[str, ...]]:
    """Return the text with placeholders, and the placeholders that were put in.

    A name that is recognised in one place is replaced everywhere, unless it is an everyday word.
    """
    users = {home.name, *_HOME.findall(text)}
    hosts = {platform.node(), platform.node().partition(".")[0]}
    with suppress(KeyError, OSError):
        users.add(getpass.getuser())

    def replace_host(name: str) -> str:
        if not name.isalpha():
            hosts.add(name)
        return "<host>"

    def replace_login(found: re.Match[str]) -> str:
        is_mail, (start, stop) = _MAIL_DOMAIN.fullmatch(found[2]), found.span()
        is_prompt = _AFTER_A_LOGIN.match(found.string, stop) and not is_mail
        if is_prompt or _BEFORE_A_LOGIN.search(found.string, max(start - 200, 0), start):
            users.add(found[1])
            return f"<user>@{replace_host(found[2])}"
        return "<email>" if is_mail else found[0]

    def replace_address_host(found: re.Match[str]) -> str:
        start, scheme, name = found.groups()
        is_public = name == scheme or _PUBLIC_HOST.fullmatch(name)
        return found[0] if is_public else start + replace_host(name)

    result = text
    if home.name:
        result = re.sub(rf"(?<![\w.~]){re.escape(str(home))}(?![\w-])", "~", result)
    result = _LOGIN.sub(replace_login, _HOME.sub("~", result))
    result = _IP.sub(_replace_ip, result)
    result = _HOST_IN_ADDRESS.sub(replace_address_host, result)
    hosts.update(filterfalse(_PUBLIC_HOST.fullmatch, _DOTTED_HOST.findall(result)))
    result = _without_names(_without_names(result, hosts, "<host>"), users, "<user>")
    return result, tuple(each for each in _PLACEHOLDERS if result.count(each) > text.count(each))


def _replace_ip(found: re.Match[str]) -> str:
    """Return the placeholder for an IP address, unless every machine has that address."""
    try:
        address = ipaddress.ip_address(found[0])
    except ValueError:
        return found[0]
    is_common = address.is_loopback or address.is_unspecified or address.is_reserved
    return found[0] if is_common else "<ip>"


def _without_names(text: str, names: set[str], placeholder: str) -> str:
    for name in sorted(names - _COMMON_NAMES, key=lambda name: (-len(name), name)):
        if len(name) > 2:
            text = re.sub(rf"(?i)(?<![\w<]){re.escape(name)}(?!\w)", placeholder, text)
    return text
