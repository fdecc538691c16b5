"""What a script's imports tell of its needs, where no table could list every call."""

from __future__ import annotations

import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    WEB_READ,
    WEB_WRITE,
)
from hatch_skill_overlay.pins.needs.programs import SCOPES_OF, VERBS_OF_CHANGE, names

Found = tuple[int, str, str]
"""The index of a line, a scope, and what the code does there."""

_MODULES = {
    "service": r"requests|httpx|aiohttp|urllib3|urllib\.request|http\.client|https?$|net[/:]+http"
    r"|axios|got|ky|undici|superagent|node-fetch|faraday|httparty|lwp|reqwest|websockets?|ws|grpc"
    r"|boto3|aws-sdk|azure|google\.cloud|google-cloud|googleapi\w+|gspread|firebase\w*|supabase"
    r"|github|gitlab|octokit|jira|atlassian|linear|notion\w*|slack\w*|discord|telegram|tweepy|praw"
    r"|twilio|sendgrid|nodemailer|stripe|kubernetes|docker|paramiko|fabric|ftplib|smtplib|imaplib"
    r"|redis|ioredis|pymongo|mongodb|elasticsearch|kafka\w*|pika|huggingface_hub|hubspot|airtable"
    r"|psycopg2?|asyncpg|pg|pymysql|mysql2?|snowflake|sqlalchemy|prisma",
    "git": r"git|pygit2|dulwich|simple-git|isomorphic-git",
    "database": r"sqlite3?|better-sqlite3|duckdb",
}
_AT_LEAST = {"service": WEB_READ, "unknown": WEB_READ, "git": GIT_READ, "database": FS_READ}
# Any other package may be a client. One that is missing here costs a needless `web.read`, where
# one that is missing from a list of clients would hide a need.
_OFFLINE = (
    sys.stdlib_module_names - names("socket xmlrpc poplib nntplib telnetlib webbrowser")
) | names(
    "fs path url util child_process process readline crypto stream events buffer assert module "
    "test yaml toml tomli dotenv click typer rich tqdm pytest pydantic jinja2 jsonschema dateutil "
    "markdown bs4 lxml defusedxml numpy pandas scipy sklearn matplotlib seaborn pil cv2 imageio "
    "openpyxl docx pptx pypdf pypdf2 pdfplumber pdf2image fitz reportlab "
    "chalk commander yargs zod glob js-yaml sharp pptxgenjs pdf-lib react react-dom vitest bun"
)
_IMPLIED_BY = {GIT_READ: GIT_WRITE, FS_READ: FS_WRITE}
_IMPORT = re.compile(
    r"""^[ \t]*(?:
    from[ ](?P<module>[\w.]+)[ ]import[ ](?P<members>\([^()]{0,2000}\)|.*)
    |(?:import|const|let|var)[ ](?P<names>[\w$\s,*{}:]{1,2000}?)
        (?:from[ ]?|=[ ]?(?:require|await[ ]import)\()
        ["'](?:node:|bun:|npm:)?@?(?P<package>[^"'\n]+)
    |(?:import|use)[ ](?P<plain>\w[\w.:, ]*)
    |(?:require[ (]|import[ ])?["'](?P<quoted>[\w/-]+)["'][);]*$
    )""",
    re.MULTILINE | re.VERBOSE,
)
_WORD = re.compile(r"(?<![\w$.])[A-Za-z_$][\w$]*")
_ASSIGNS = re.compile(r"([\w$]+)(?:: ?[\w.]+)? ?:?=(?![=>])|\bas (\w+):")
_METHOD = re.compile(r"(?:\.|->)([a-z]+|[A-Z][a-z]+)(\w*)\(")
_PLAIN_DATA = re.compile(r"\.(?:json|text|content|read|data|fetch(?:all|one))\b")
_CHANGES = VERBS_OF_CHANGE - {"close", "start", "stop", "exec", "ready", "review"}
_CHANGES |= names("post insert upsert append move archive transition invite reply trigger clear")
# An unknown package may as well `add` a paragraph or `update` a figure.
_VERBS = {"service": _CHANGES, "unknown": names("post send upload publish deploy submit reply")}
# On their own these are what a list, a set, a table or a string does.
_OF_CONTAINERS = names("add append clear remove replace push write")
# In a script that has a client, these count even where we lose track of it, as in a function.
_ANY_CLIENTS_CHANGE = re.compile(
    r"""\(["'](POST|PUT|PATCH|DELETE)["'],|\.((?:delete|put|upload|terminate)[_A-Z]\w+)\("""
)
_SQL_CHANGE = re.compile(
    r"(?i)\b(?:insert (?:or \w+ )?into|delete from|update \S+ set|(?:create|drop|alter) table)\b"
)


@dataclass(frozen=True)
class ScriptImport:
    index: int
    module: str
    name: str
    """What the script calls it."""
    member: str | None = None
    is_unknown: bool = False
    """Whether it is a package that is neither the skill's own nor known to stay offline."""

    @property
    def kind(self) -> str | None:
        module = self.module.lower()
        kinds = (k for k, known in _MODULES.items() if re.match(rf"(?:{known})\b", module))
        is_client = re.search(r"(?<!Test)(?:API|Api|Client)$", self.member or self.name)
        return next(kinds, "service" if is_client else "unknown" if self.is_unknown else None)


def with_unknown_marked(
    imports: Sequence[ScriptImport], own: Collection[str]
) -> list[ScriptImport]:
    def is_unknown(module: str) -> bool:
        package = re.split(r"[./:]", module)[0].lower()
        return bool(re.match("[a-z_]", package)) and package not in _OFFLINE and package not in own

    return [replace(each, is_unknown=is_unknown(each.module)) for each in imports]


def imports_in(lines: Sequence[str]) -> list[ScriptImport]:
    text, found = "\n".join(lines), []
    index = position = 0
    for match in _IMPORT.finditer(text):
        index += text.count("\n", position, match.start())
        position = match.start()
        if module := match["quoted"]:
            if "/" in module or match[0].lstrip()[0].isalpha():
                found.append(ScriptImport(index, module, module.rpartition("/")[2]))
        elif match["plain"]:
            pairs = _renamed(match["plain"], " as ")
            found += (ScriptImport(index, old, re.split("[.:]", new)[0]) for old, new in pairs)
        else:
            module = match["module"] or match["package"]
            whole, _, members = (match["names"] or "{" + match["members"]).partition("{")
            found += (ScriptImport(index, module, new) for _, new in _renamed(whole, " as "))
            found += (
                ScriptImport(index, module, new, old) for old, new in _renamed(members, " as |:")
            )
    return found


def _renamed(listed: str, separator: str) -> Iterator[tuple[str, str]]:
    for each in re.sub("[(){}]|#.*", "", listed).split(","):
        if each.strip():
            parts = re.split(separator, each)
            yield parts[0].strip(), parts[-1].strip()


def with_full_names(lines: Sequence[str], imports: Sequence[ScriptImport]) -> list[str]:
    """The lines with imported names spelled in full.

    After `from shutil import rmtree as wipe`, `wipe(x)` reads `shutil.rmtree(x)`.
    """
    full = {}
    for each in imports:
        module = each.module.partition("/")[0]
        if each.member:
            full[each.name] = f"{module}.{each.member}"
        elif re.fullmatch(r"\w+", module):
            full[each.name] = module
    return [_WORD.sub(lambda word: full.get(word[0], word[0]), line) for line in lines]


def library_needs(lines: Sequence[str], imports: Sequence[ScriptImport]) -> Iterator[Found]:
    """The needs that calls on a library's objects show.

    It follows the objects through assignments, and judges their methods by the verb.
    """
    kinds = {each.name: kind for each in imports if (kind := each.kind)}
    has_client = "service" in kinds.values()
    store = FS_WRITE if "database" in kinds.values() else WEB_WRITE if has_client else None
    for index, text in enumerate(lines if kinds else ()):
        line = re.sub(r"\b(?:self|this)\.", "", text)
        if store and _SQL_CHANGE.search(line):
            yield index, store, "changes a database"
        if has_client and (change := _ANY_CLIENTS_CHANGE.search(line)):
            yield index, WEB_WRITE, f"uses {change[1] or change[2]}"
        if not (word := next((w for w in _WORD.finditer(line) if w[0] in kinds), None)):
            continue
        kind = kinds[word[0]]
        for method in _METHOD.finditer(line, word.end()):
            verb, name = method[1].lower(), method[1] + method[2]
            if kind == "git":
                scopes = SCOPES_OF.get(("git", verb), ())
                yield from ((index, scope, f"calls git's {name}") for scope in scopes)
            elif verb in _VERBS.get(kind, ()) and _is_remote(name, line):
                yield index, WEB_WRITE, f"calls a client's {name}"
        if not _PLAIN_DATA.search(line) and (assigned := _ASSIGNS.search(line)):
            kinds[assigned[1] or assigned[2]] = kind


def _is_remote(method: str, line: str) -> bool:
    is_setting = re.search(r"(?i)header|listener|cookie|timeout|engine|connection|client", method)
    return not (is_setting or method in _OF_CONTAINERS or ".headers." in line)


def unexplained(imports: Sequence[ScriptImport], scopes: Collection[str]) -> Iterator[Found]:
    """The least need of each imported library whose scope is not among `scopes`.

    A library is imported for use, even if we know none of the calls to it.
    """
    for each in imports:
        scope = _AT_LEAST.get(each.kind or "")
        remark = ", which is not known to stay offline" if each.kind == "unknown" else ""
        if scope and scope not in scopes and _IMPLIED_BY.get(scope) not in scopes:
            yield each.index, scope, f"imports {each.module}{remark}"
