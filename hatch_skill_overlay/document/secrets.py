"""Find real credentials in text, and tell them from the placeholders that manuals are full of."""

from __future__ import annotations

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, groupby, pairwise
from urllib.parse import unquote

from hatch_skill_overlay.document.text import split_lines

REDACTED = "[redacted]"

# In each pattern, the group is the part that must look random.
_FORMATS = {
    "AWS access key": r"(?:AKIA|ASIA)([A-Z0-9]{16})\b",
    "GitHub token": r"(?:gh[pousr]|github_pat)_(\w{30,})",
    "GitLab token": r"gl(?:pat|ptt|rt|dt)-([\w-]{20,})",
    "Anthropic key": r"sk-ant-[a-z]{3,5}\d\d-([\w-]{32,})",
    "OpenAI key": r"sk-(?:proj-|svcacct-|admin-|or-v1-)?([\w-]{32,})",
    "Stripe key": r"(?:[sr]k_(?:live|test)|whsec)_([A-Za-z0-9]{20,})",
    "Slack token": r"(?:xox[abeprs]|xapp)-([A-Za-z0-9-]{24,})",
    "Slack webhook": r"hooks\.slack\.com/services/\w{1,20}/\w{1,20}/(\w{20,})",
    "Discord webhook": r"discord(?:app)?\.com/api/webhooks/\d{1,24}/([\w-]{40,})",
    "Google key": r"(?:AIza|GOCSPX-|ya29\.)([\w-]{28,})",
    "npm token": r"npm_([A-Za-z0-9]{36,})",
    "PyPI token": r"pypi-AgE([\w-]{50,})",
    "Hugging Face token": r"hf_([A-Za-z0-9]{30,})",
    "SendGrid key": r"SG\.([\w-]{20,24}\.[\w-]{40,})",
    "Telegram bot token": r"(?:bot)?\d{8,10}:AA([\w-]{32,})",
    "API token": (
        r"(?:do[opr]_v1_|shp(?:at|ss|ca)_|lin_api_|ntn_|gsk_|xai-|pplx-|r8_|dapi|sbp_|hvs\."
        r"|dckr_pat_|tvly-|glsa_|sntrys_|figd_|ATATT|AGE-SECRET-KEY-1)([\w-]{27,})"
    ),
    "JSON web token": r"eyJ[\w-]{10,}+\.eyJ[\w-]{10,}+\.([\w-]{30,})",
}
_TOKEN = re.compile(rf"(?<![\w-])(?:{'|'.join(_FORMATS.values())})", re.ASCII)
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?>((?:[^-]|-(?!----)){0,16000}))(?:-----END [A-Z0-9 ]{1,40}-----)?"
)
_KEY_MATERIAL = re.compile(r"[A-Za-z0-9+/]{60,}")
_URL_PASSWORD = re.compile(r"(?:://|(?<!\S)(?:-u|--user) ['\"]?)[^\s/:@]{0,80}:([^\s/@'\"]{8,200})")
# This only hides text and reports nothing, so it may match more, such as a password with an `@`.
_URL_LOGIN = re.compile(r"(://[^\s/:]*:)(?!\d+[/?#])(?:(?!://)[^\s@])+(?:@[^\s/]*)?(?=@)")
_BEARER = re.compile(r"\b(?:Bearer|Basic|Token) ([\w.~+/-]{20,}+=*)", re.ASCII)
_ASSIGNMENT = re.compile(
    r"(?P<name>pass(?:word|wd|phrase)|[_-](?:pass|pwd)|secret|token|credentials?"
    r"|(?:api|access|secret|private|account|auth|signing|encryption|master|license)[_ -]?key)"
    r"(?:[\"'`*\]]{0,3}[ \t]{0,20}(?::=|=>|[:=])[ \t*]{0,20}| is | (?=[\"'`]))"
    r"(?P<quote>[\"'`]?)(?P<value>[^\s\"'`]{8,2000}+)",
    re.IGNORECASE | re.ASCII,
)
_NO_CREDENTIAL = re.compile(
    r"(?:page|next|continuation|sync|csrf|xsrf|cancel|idempotency|public|publishable|search"
    r"|example|fake|dummy|mock)[\w-]{0,12}$",
    re.IGNORECASE,
)
_NOT_A_LITERAL = re.compile(
    r"^[$%<{\[(/~.@#\\]|\$[{(]|\{\{|://|\.\.\.|…|^[\w.]+[(\[]|^[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+$"
    r"|^[A-Z0-9]+(?:_[A-Z0-9]+)+$|^(?:sha\d+[:-]|arn:|pk_|phc_|0x[0-9a-fA-F]{40}$)|[^ -~]"
)
# A call, a chain of calls, or the end of one. Between quotes, these may be part of a password.
_CODE = re.compile(r"[A-Za-z_]{3}\(|\(\)|[)\]][.)\]]|=>|->|::|\?\.|</")
_PLACEHOLDER = re.compile(
    r"example|sample|placeholder|changeme|change[_-]|dummy|redacted|replace|your|xxxx|\*\*\*"
    r"|passw|secret|(?<![a-z])(?:fake|test|demo|here|todo)(?![a-z])"
    r"|abc123|qwerty|deadbeef|hunter2|a1b2c3|letmein|tr0ub4dor",
    re.IGNORECASE,
)
# The starts of sample keys that vendors print in their manuals or build into their emulators.
_DOCUMENTED = (
    "4eC39HqLyjWD",
    "BQokikJOvBiI",
    "26PHem9AhJZv",
    "SflKxwRJSMeK",
    "dozjgNryP4J3",
    "Eby8vdM02xNO",
    "C2y6yDjf5/R+",
    "16C7e42F292c",
    "2YotnFZFEjr1",
    "tGzv3JOkF0XG",
    "QWxhZGRpbjpv",
    "dXNlcm5hbWU6",
    "550e8400-e29",
    "123e4567-e89",
)
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|(?<![A-Za-z0-9])[A-Z]{3,}(?![A-Za-z0-9])")
_VOWEL = re.compile("[aeiouy]", re.IGNORECASE)
# Two letters that seldom meet inside a word.
_ODD_PAIR = re.compile(
    r"[a-z](?=[A-Z])|(?i:q(?![ul])|[^aeiouns](?=[jqz])|[jvxz](?=[^aeiouy])"
    r"|[bcdfghkmpw](?=[bcdfgkmnpvwx])(?!(?<=c)k|(?<=m)[bmp]|(?<=[dg])[bgmn]))"
)
_NAMES_A_PASSWORD = re.compile("pass|pwd|user|admin|token", re.IGNORECASE)
_SIGNS_FOR_LETTERS = str.maketrans("@4$5301!", "aasseoii")


@dataclass(frozen=True)
class Secret:
    """The place of a credential. It does not hold the value, so that nothing can print that."""

    line: int
    kind: str
    more_lines: int = 0
    """The number of lines that the credential takes after its first."""


def find_secrets(text: str) -> list[Secret]:
    spans = _secret_spans(text)
    ends = list(accumulate(map(len, split_lines(text)))) if spans else []
    secrets = []
    for start, stop, kind in spans:
        first, last = bisect_right(ends, start), bisect_right(ends, stop - 1)
        secrets.append(Secret(first + 1, kind, last - first))
    return secrets


def redact(text: str) -> str:
    """Return the text without its secrets. Every line keeps its number."""
    parts: list[str] = []
    position = 0
    for start, stop, _ in _secret_spans(text):
        parts += (text[position:start], REDACTED, re.sub(r"[^\r\n]+", "", text[start:stop]))
        position = stop
    return "".join([*parts, text[position:]])


def redact_secrets_from(source: str, text: str) -> str:
    """Redact the secrets of `source` in `text`, where they may no longer look like secrets."""
    for start, stop, _ in _secret_spans(source):
        text = text.replace(source[start:stop], REDACTED)
    return text


def redact_logins(text: str) -> str:
    """Redact the password of every URL, since a real one may look like a placeholder."""
    return _URL_LOGIN.sub(rf"\1{REDACTED}", text)


def _secret_spans(text: str) -> list[tuple[int, int, str]]:
    """Return the start, the end and the kind of each secret. Overlapping secrets are joined."""
    spans: list[tuple[int, int, str]] = []
    for start, stop, kind in sorted(_matches_of_every_kind(text), key=lambda span: span[0]):
        if spans and start < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(stop, spans[-1][1]), spans[-1][2])
        else:
            spans.append((start, stop, kind))
    return spans


def _matches_of_every_kind(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and kind of each private key, token and password in the text."""
    for match in _KEY_BLOCK.finditer(text):
        runs = list(_KEY_MATERIAL.finditer(text, *match.span(1)))
        if any(_entropy(run[0]) > 3 for run in runs):
            # A key that was cut short must not take the text after it along.
            is_whole = match.end() > match.end(1)
            yield match.start(), match.end() if is_whole else runs[-1].end(), "private key"
    kinds = list(_FORMATS)
    for match in _TOKEN.finditer(text):
        group = match.lastindex or 1
        if _is_random(match[group]):
            yield *match.span(), kinds[group - 1]
    for match in _URL_PASSWORD.finditer(text):
        is_login = text.startswith("@", match.end()) or match[0].startswith("-")
        if is_login and _is_credential(match[1], is_password=True):
            yield *match.span(1), "password"
    for match in _BEARER.finditer(text):
        if _is_credential(match[1], is_password=False):
            yield *match.span(1), "authorization header"
    yield from _assigned_secrets(text)


def _assigned_secrets(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start, end and kind of each secret in an assignment such as `token = ...`."""
    position = 0
    while match := _ASSIGNMENT.search(text, position):
        start, value = match.start("value"), match["value"]
        is_password = match["name"].lower().lstrip("_-").startswith(("pass", "pwd"))
        if not match["quote"]:
            value = re.split(r"[;&,](?=\w+=)", value, maxsplit=1)[0].rstrip(".,;)}]\\")
        position = start + max(len(value), 1)
        if _NO_CREDENTIAL.search(text[max(match.start() - 24, 0) : match.start()]):
            continue
        is_code = not match["quote"] and _CODE.search(value)
        if not is_code and _is_credential(value, is_password=is_password):
            yield start, position, "password" if is_password else "key or token"


def _is_credential(value: str, *, is_password: bool) -> bool:
    """Return whether a value in the place of a password or key looks like a real one."""
    if len(value) < (8 if is_password else 16) or _NOT_A_LITERAL.search(value):
        return False
    # A sample tends to spell "password" or "secret" in some way: `MyP4ss!`, `s3cr3t-1`.
    spelt = unquote(value).translate(_SIGNS_FOR_LETTERS).lower()
    if "secret" in spelt or ("pass" if is_password else "passw") in spelt:
        return False
    if is_password and value.isalpha() and _is_random_letters(value):
        return True
    # People pick passwords with words in them; even so, a real one keeps changing its alphabet.
    changes = len(list(groupby(value, lambda c: (c.isdigit(), c.isupper(), c.islower()))))
    if changes < 5 or (len(value) < 24 and not re.search(r"[\d!#%^&*+]", value)):
        return False
    return _is_random(value)


def _is_random_letters(value: str) -> bool:
    """Return whether a value of only letters looks random, which means that nobody can say it."""
    odd = len(_ODD_PAIR.findall(value))
    if _NAMES_A_PASSWORD.search(value) or _PLACEHOLDER.search(value):
        return False
    # In one case, any run of letters with a few vowels would pass for a word.
    if value.islower() or value.isupper():
        return odd >= max(4, len(value) / 6) and _is_varied(value)
    # Each word of a name in camel case makes an odd pair too, so it takes a larger share.
    return odd >= max(3, len(value) / 4) and _is_random(value)


def _is_random(value: str) -> bool:
    """Return whether a value looks generated, and not like words or a documented sample key."""
    if any(start in value for start in _DOCUMENTED):
        return False
    # A long random key may spell a short word by chance, but not a long one.
    shortest = 6 if len(value) > 60 and _entropy(value) > 4.8 else 0
    if any(len(word) >= shortest for word in _PLACEHOLDER.findall(value)):
        return False
    words = [word for word in _WORD.findall(value) if len(_VOWEL.findall(word)) * 5 >= len(word)]
    if sum(map(len, words)) > sum(map(str.isalnum, value)) * 0.7:
        return False
    return _is_varied(value)


def _is_varied(value: str) -> bool:
    """Return whether the value is neither a run along the alphabet nor a few repeated signs."""
    steps = [ord(after) - ord(before) for before, after in pairwise(value.lower())]
    if sum(step in (0, 1) for step in steps) > len(value) * 0.45:
        return False
    return _entropy(value) >= min(math.log2(len(value)) - 1.1, 3)


def _entropy(value: str) -> float:
    """Return the value's entropy, in bits per character."""
    shares = (number / len(value) for number in Counter(value).values())
    return -sum(share * math.log2(share) for share in shares)
