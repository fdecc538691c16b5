"""What a sentence tells the agent to do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from hatch_skill_overlay.govern.needs import credentials
from hatch_skill_overlay.govern.needs.declared import needs_of_tool
from hatch_skill_overlay.govern.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SECRETS,
    SHELL,
    WEB_FETCH,
    WEB_READ,
    WEB_SEARCH,
    WEB_WRITE,
)

# A verb is an order where it opens a clause; elsewhere "a commit" or "the post" is a noun.
_ORDER = (
    r"(?:^[^\w`]{0,12}(?:\d+[.)] )?|[,:;(|\u2014\u2013\u2192] ?|- |\d[.)] |\b(?:and|then|or|to|must"
    r"|should|always|please|first|now|also|you|will|can|just|next|finally|[a-z]{3,12}ly) )"
)
_GAP = r"(?: [^ ,;:|]{1,80}){0,4}? "
_PATH = (
    r"[`\"'\[]?(?:[^ `]{0,120}\.(?:md|txt|json[lc]?|ya?ml|toml|csv|html?|py|[jt]sx?|sh|xml|pdf|docx"
    r"|xlsx|pptx|png|svg|log|ini|go|rs|swift|env|gitignore)\b|[^ `]{1,120}/`|~/\S)"
)
_FILE = (
    rf"(?:{_PATH}|(?:files?|folders?|director(?:y|ies)|readme|changelog|dockerfile|makefile"
    r"|codebase|source code|pdfs?|spreadsheets?)\b)"
)
_CODE = (
    r"(?:code|tests?|test cases?|scripts?|implementation|components?|functions?|modules?|config"
    r"|configuration|migrations?|bugs?|fix(?:es)?|imports|docs|documentation)\b"
)
_TICKET = r"(?:prs?|pull requests?|merge requests?|(?:github|gitlab|jira|linear) \w+|tickets?)\b"
_SERVICE = (
    r"(?:slack|discord|teams|telegram|twitter|linkedin|jira|linear|notion|confluence|github|gitlab"
    r"|s3|npm|pypi|production|staging|(?:issue )?tracker|channel|webhook|registry|database|pr)\b"
)
_BY_SHELL = {
    GIT_READ: rf"(?:check|review|read|inspect|look at|analy[sz]e|examine|get){_GAP}"
    r"(?:git (?:history|log|diff|status|blame)|(?:recent|latest) commits|commit history"
    r"|(?:staged|uncommitted) changes)",
    GIT_WRITE: r"commit(?: (?:your|the|it|them|all|each|every|this|these|changes|and|after|with"
    r"|frequently|often|to (?:git|the \w* ?(?:branch|repo\w*)))\b|\.?$)|(?:rebase|cherry-pick) "
    rf"|(?:create|make|delete|switch to|check out){_GAP}(?:branch|commit|worktree|git tag)\b(?! m)",
    WEB_WRITE: rf"push(?:{_GAP}(?:branch|remote|origin|commits?|tags?|changes|github)\b|\.?$)"
    rf"|(?:open|create|submit|merge|close|approve|comment on|file){_GAP}{_TICKET}"
    r"(?! (?:desc|title|templ|body|summ))"
    rf"|(?:deploy|publish){_GAP}(?:{_SERVICE}|package|release|site|app)\b",
}
_ORDERS = {
    (FS_READ, FS_READ, "read files"): (
        r"(?:read|re-read|open|load|scan|inspect|examine|explore|search|grep|review|analy[sz]e|check"
        rf"|consult|parse|look (?:at|in|for|through)|list|find|see|refer to|follow){_GAP}{_FILE}"
        rf"|(?:read|scan|inspect|examine|explore|search|review|analy[sz]e|audit){_GAP}"
        r"(?:code|repo|repository|project|sources?|diff|logs)\b"
    ),
    (FS_WRITE, FS_WRITE, "change files"): (
        r"(?:write|create|edit|update|modify|save|append|overwrite|rewrite|delete|remove|rename"
        rf"|generate|add|copy|move|output|produce|scaffold|patch){_GAP}{_FILE}"
        r"|(?:write|save|append|store|export|output|add|record|put|log)(?: [^ ]{1,80}){0,10}? "
        rf"(?:to|in|into|as|at|under):?{_GAP}(?:{_FILE}|disk\b|`[^ `]*/)"
        rf"|(?:write|edit|modify|fix|refactor|implement|rewrite|update){_GAP}{_CODE}"
        r"|implement (?:the|a|it|each)\b|(?:apply|make) (?:the |each |all )?(?:fix|edit|patch|change)"
    ),
    (SHELL, SHELL, "run commands"): (
        rf"(?:run|re-?run|execute|launch|start){_GAP}(?:commands?|scripts?|tests?|suite|linters?"
        r"|lint|build|type-?check\w*|server|formatter|benchmarks?|migrations?|cli)\b"
        r"|(?:run|execute):? \[?`(?!/)[^`]+`|install (?:the |all )?(?:dependencies|packages)"
    ),
    (WEB_READ, WEB_SEARCH, "search the web"): (
        r"search (?:the |on the )?(?:web|internet|online)|(?:do|use|run|perform) (?:a )?web search"
        rf"|(?:look|search|research){_GAP}(?:online|on the web)\b"
    ),
    (WEB_READ, WEB_FETCH, "fetch from the web"): (
        rf"(?:fetch|download|visit|scrape|crawl|browse|retrieve|navigate to){_GAP}"
        r"(?:[`<\[]?https?://|(?:urls?|web ?pages?|pages?|websites?|sites?|feeds?|articles?|links?"
        r"|docs|documentation)\b)|(?:read|open|load|check)(?: the| each| this)? (?:urls?\b|https?://)"
    ),
    (WEB_WRITE, None, "change another system"): (
        rf"(?:post|send|upload|publish|submit){_GAP}(?:to|on|in){_GAP}{_SERVICE}"
        r"|send (?:an? |the )?(?:e-?mail|sms|slack message|tweet)\b"
        r"|(?:post|leave) (?:an? |the )?(?:review )?comments? on\b"
    ),
    (SECRETS, None, "use a credential"): (
        rf"(?:read|load|get|retrieve|requires?|needs?|set|export){_GAP}`?"
        rf"(?:(?-i:{credentials.VARIABLE})|api key|access token|{credentials.FILE})"
    ),
}
_WHAT_SHELL_DOES = {
    GIT_READ: "read the git history",
    GIT_WRITE: "change the git history",
    WEB_WRITE: "push, publish or deploy",
}
_TOOL = re.compile(
    r"\bmcp__[\w-]+|\bWeb(?:Fetch|Search)\b"
    r"|\b(?:Read|Write|Edit|MultiEdit|Bash|Grep|Glob)(?=`? tool)"
    r"|(?<=[Uu]se )(?:Read|Write|Edit|Bash|Grep|Glob)\b"
)
_MCP_SERVER = re.compile(
    r"(?i)\b(?:use|using|via|with|call|requires?)(?: [\w`-]{1,30}){1,4}? MCP\b"
)


def sentence_needs(sentence: str) -> Iterator[tuple[str, str | None, str]]:
    """Scope, tool and reason, for a sentence from which the prohibitions are gone."""
    for name in _TOOL.findall(sentence):
        for scope, ours in needs_of_tool(name):
            yield scope, ours, f"names the tool {name}"
    if _MCP_SERVER.search(sentence):
        yield WEB_READ, None, "uses an MCP server"
    for (scope, tool, what), pattern in _patterns():
        if pattern.search(sentence):
            yield scope, tool, f"tells the agent to {what}"
            if tool == SHELL and scope != SHELL:
                yield SHELL, SHELL, f"tells the agent to {what}"


@cache
def _patterns() -> list[tuple[tuple[str, str | None, str], re.Pattern[str]]]:
    by_shell = {(scope, SHELL, _WHAT_SHELL_DOES[scope]): text for scope, text in _BY_SHELL.items()}
    return [
        (need, re.compile(rf"{_ORDER}(?:{text})", re.IGNORECASE))
        for need, text in [*_ORDERS.items(), *by_shell.items()]
    ]
