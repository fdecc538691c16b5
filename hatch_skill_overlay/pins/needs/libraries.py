"""What calls to well-known libraries do, in Python, JavaScript, PowerShell and some others."""

from __future__ import annotations

import re
from functools import cache

from hatch_skill_overlay.pins.needs import credentials
from hatch_skill_overlay.pins.needs.model import FS_READ, FS_WRITE, SECRETS, WEB_READ, WEB_WRITE

_CHANGES_REMOTE = (
    r"""\bmethod["']?\s?[=:]\s?["'](?i:POST|PUT|PATCH|DELETE)|\.request\(["'](?:POST|PUT|PATCH|DEL)"""
    r"|\b(?:requests|httpx|axios|got|ky|\w{0,20}(?:[sS]ession|[cC]lient)|http|api)"
    r"\.(?:post|put|patch|delete)\b|\.(?:chat[_.]postMessage|send_?[mM]ail|send_message"
    r"|upload_file|put_?[oO]bject|delete_?[oO]bject|insert_?(?:[oO]ne|[mM]any)|create_issue"
    r"|create_pull|push_to_hub)\(|\bsmtplib\.|\bparamiko\."
)
# A client that is handed in, or loaded at run time, shows in no import.
_ASKS_MODEL = r"\b(?:Anthropic|OpenAI)\(|\.(?:messages|completions|responses|embeddings)\.create\("
_CALLS = {
    "python": {
        FS_READ: r"(?<![\w.])open\((?![^\n]{0,200}['\"][wax][bt+]?['\"])|\bos\.(?:walk|listdir)\("
        r"|\.(?:read_(?:text|bytes|csv|excel|json|parquet)|r?glob|iterdir|upload_file|imread)\("
        r"|\b(?:load_workbook|PdfReader|(?:Image|pdfplumber|fitz|gzip|tarfile)\.open)\("
        r"""|\b(?:Document|Presentation)\([^)]|\.open\((?:["']rb?["']|encoding|\))""",
        FS_WRITE: r"\b(?:open|ZipFile)\([^\n]{0,200}?['\"](?:[wax][bt+]?|r\+|w:\w+)['\"]"
        r"|\.(?:write_text|write_bytes|mkdir|makedirs|unlink|rmdir|touch|save|savefig|extractall"
        r"|to_(?:csv|excel|parquet)|symlink_to)\(|\bos\.(?:remove|rename|replace|chmod)\("
        r"|\bshutil\.(?:copy|move|rmtree|make_archive)|\btempfile\.\w|\burlretrieve\("
        r"|\.rename\((?!\s*(?:\w+=|\{))|\.screenshot\(path|\.(?:imwrite|download_file|write_(?:html|image|pdf)|save_\w+)\("
        r"|\b(?:FileHandler|Pdf(?:Writer|Merger)|Workbook|SimpleDocTemplate|shelve\.open)\(|\.to_\w+\(f?['\"][^'\"]+\.\w",
        WEB_READ: r"\b(?:requests|httpx|aiohttp)\.(?:get|head|request|stream|\w*Session|\w*Client)"
        r"\(|\b(?:urlopen|urlretrieve|HTTPS?Connection)\("
        rf"|\.goto\(|{_ASKS_MODEL}",
        WEB_WRITE: rf"{_CHANGES_REMOTE}|\b(?:urlopen|Request)\([^\n]{{0,200}}\bdata=",
        SECRETS: rf"\b(?:environ(?:\.get)?|getenv)[(\[]['\"]{credentials.VARIABLE}"
        rf"|\b(?:load_dotenv|get_password|get_secret_value|Anthropic|OpenAI)\("
        rf"|['\"/]{credentials.FILE}",
    },
    "javascript": {
        FS_READ: r"\b(?:readFile|readdir|createReadStream|readTextFile|readJson|glob)(?:Sync)?\("
        r"|\b(?:Bun\.file|sharp)\(",
        FS_WRITE: r"\b(?:writeFile|appendFile|mkdir|mkdtemp|unlink|rmdir|copyFile|writeTextFile"
        r"|createWriteStream|outputFile|writeJson|toFile)(?:Sync)?\(|\b(?:rm|cp|rename)Sync\("
        r"|\bfs\.(?:promises\.)?(?:rm|cp|rename)\(|\bBun\.write\("
        r"|\.(?:screenshot|pdf)\(\s*\{[^}]{0,200}\bpath\b",
        WEB_READ: r"(?<![\w.])(?:fetch|axios|got)\(|\b(?:axios|https?|got|ky)\.(?:get|request)\("
        r"|\bnew (?:WebSocket|XMLHttpRequest|EventSource)\(|\.goto\("
        rf"|{_ASKS_MODEL}",
        WEB_WRITE: _CHANGES_REMOTE,
        SECRETS: rf"\benv(?:\.get\(['\"]|\.|\[['\"]){credentials.VARIABLE}|['\"]dotenv\b"
        rf"|{credentials.VARIABLE}[\w, ]{{0,80}}\}} = process\.env|['\"/]{credentials.FILE}",
    },
    # Ruby, Perl, PHP, Go, Rust, Java and the like, besides what they share with those above.
    "other": {
        FS_READ: r"\b(?:File|IO|Dir|Files|os|ioutil|fs)(?:\.|::)(?:[rR]ead\w*|Open|glob|foreach)\b"
        r"|\bfile_get_contents\(",
        FS_WRITE: r"\b(?:File|IO|Dir|Files|os|ioutil|fs)(?:\.|::)"
        r"(?i:(?:bin)?write|create|remove|delete|rename|mkdir|copy|move|append)\w*|\bFileUtils\."
        r"""|\b(?:file_put_contents|unlink|make_path|rmtree)\b"""
        r"""|\bf?open\b.{0,80},\s*["'](?:>|[wa]b?["'])""",
        WEB_READ: r"\bNet::HTTP\.(?:get|start|new)|\bURI\.open|\bhttp\.(?:Get|Head)\b|\bcurl_exec\("
        r"""|\bfile_get_contents\(["']https?:""",
        WEB_WRITE: r"\b(?:Net::HTTP|HTTParty|Faraday|RestClient|http)(?:\.|::)(?:Method)?"
        r"""(?i:post|put|patch|delete)|\bNewRequest\w*\([^\n]{0,40}"(?:POST|PUT|PATCH|DELETE)"""
        r"|\bCURLOPT_POST",
        SECRETS: rf"(?:\bENV[\[{{]|\bENV\.fetch\(|\bGetenv\(|\benv::var\()"
        rf"['\"]?{credentials.VARIABLE}",
    },
    "shell": {
        FS_READ: r"File\]::Read",
        FS_WRITE: r"File\]::(?:Write|Append|Delete)|\.DownloadFile\(",
        WEB_READ: r"\.Download(?:String|File|Data)\(",
        WEB_WRITE: r"\.Upload(?:String|File|Data|Values)\(",
    },
}
# Where a script hands a command to the system; the command's text or list follows.
STARTS_PROCESS = re.compile(
    r"\b(?:subprocess\.\w+|os\.(?:system|popen)|Popen|check_(?:output|call)|create_subprocess_\w+"
    r"|run(?:_(?!git\b|gh\b)\w+|Command)?"
    r"|(?:exec|execFile|spawn|execa)(?:Sync)?|Deno\.Command)\(\s*|(?:\$|= )(?=`)"
    r"|\b(?:cmd|command|args|argv)\w* ?= ?|\b(?:exec\.Command|shell_exec|sh|system)[( ]\s*"
    # A list that opens with a program is a command, whichever function is handed it.
    r"""|(?=\[\s*["'](?:git|gh|curl|wget|docker|kubectl|npm|pip|aws|gcloud|ssh|rsync|rm)["'],)"""
    r"|\b_?(?:run_?)?(?P<program>git|gh|kubectl|docker)\(\s*"
)


@cache
def calls_of(language: str) -> list[tuple[str, re.Pattern[str]]]:
    """Each scope with the pattern of the language's calls that need it.

    The language `other` borrows every table, since libraries copy each other's names.
    """
    tables = _CALLS.values() if language == "other" else [_CALLS[language]]
    return [(scope, re.compile(calls)) for table in tables for scope, calls in table.items()]
