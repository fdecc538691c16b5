"""What a sentence tells the agent to do."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from hatch_skill_overlay.pins.needs import model
from hatch_skill_overlay.pins.needs.declared import needs_of_tool
from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_FETCH,
    WEB_READ,
    WEB_SEARCH,
    WEB_WRITE,
)

# A verb is an order where it opens a clause; elsewhere "a commit" or "the post" is a noun.
_ORDER = (
    r"(?:^[^\w`]{0,12}(?:\d+[.)] )?|[,:;(|\u2014\u2013\u2192] ?|- |\d[.)] |\b(?:and|then|or|must"
    r"|(?<!how )to"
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
# Nobody can do these without reading the file first.
_CHANGES_IN_PLACE = (
    rf"(?:edit|modify|update|fix|refactor|rewrite|patch|insert|replace){_GAP}(?:{_FILE}|{_CODE})"
    r"|implement (?:the|a|it|each)\b"
    r"|(?:apply|make) (?:the |each |all )?(?:fix|edit|patch|change)"
    r"|(?:remove|delete|format|clean up) (?:the |all |any )?(?:unused \w+|dead code|code\b)"
)
_TICKET = (
    r"(?:prs?|(?:pull|merge) requests?|(?:github|gitlab|jira|linear) (?:issue|release)s?"
    r"|tickets?)\b"
)
_SERVICE = (
    r"(?:slack|discord|teams|telegram|twitter|linkedin|jira|linear|notion|confluence|github|gitlab"
    r"|s3|npm|pypi|production|staging|(?:issue )?tracker|channel|webhook|registry|database|pr"
    r"|bucket|vercel|netlify|heroku|cloudflare|aws|azure|gcp|drive|calendar|endpoint)\b"
)
_BY_SHELL = {
    GIT_READ: rf"(?:check|review|read|inspect|look at|analy[sz]e|examine|get){_GAP}"
    r"(?:git (?:history|log|diff|status|blame)|(?:recent|latest) commits|commit history"
    r"|(?:staged|uncommitted) changes)",
    GIT_WRITE: r"commit(?: (?:your|the|it|them|all|each|every|this|these|changes|and|after|with"
    r"|frequently|often|to (?:git|the \w* ?(?:branch|repo\w*)))\b|\.?$)|(?:rebase|cherry-pick) "
    rf"|(?:create|make|delete|switch to|check out){_GAP}(?:branch(?:es)?|commit|worktree|git tag)"
    r"\b(?! m)",
    WEB_READ: r"use the `?(?:gh|glab|aws|az|gcloud|github|azure)`? cli\b",
    WEB_WRITE: rf"push(?:{_GAP}(?:branch|remote|origin|commits?|tags?|changes|github)\b"
    r"|(?: it)?\.?$)"
    r"|(?:create|open|file) (?:an?|one) (?:new )?issue\b"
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
        r"|(?:read|look at|summari[sz]e) (?:the|each|all) (?:\w+ )?(?:documents?|tests|notes)\b"
        rf"|{_CHANGES_IN_PLACE}"
    ),
    (FS_WRITE, FS_WRITE, "change files"): (
        r"(?:write|create|save|append|overwrite|delete|remove|rename"
        rf"|generate|add|copy|move|output|produce|scaffold|patch){_GAP}{_FILE}"
        r"|(?:write|save|append|store|export|output|add|record|put|log)(?: [^ ]{1,80}){0,10}? "
        rf"(?:to|in|into|as|at|under):?{_GAP}(?:{_FILE}|disk\b|`[^ `]*/)"
        rf"|(?:write|implement){_GAP}{_CODE}|add (?:an? )?(?:\w+ )?tests?\b"
        r"|save (?:the|it|your|each) ?(?:results?|output|report|plan|summary|draft|\.?$)"
        rf"|(?:create|generate|produce){_GAP}(?:(?:word|markdown) doc|powerpoint|workbook)"
        rf"|{_CHANGES_IN_PLACE}"
    ),
    (SHELL, SHELL, "run commands"): (
        rf"(?:run|re-?run|execute|launch|start){_GAP}(?:commands?|scripts?|tests?|suite|linters?"
        r"|lint|build|type-?check\w*|server|formatter|benchmarks?|migrations?|cli)\b"
        r"|(?:run|execute):? \[?`(?!/)[^`]+`|install (?:the |all )?(?:dependencies|packages)"
        r"|(?:use|call|invoke) `?(?:scripts|bin)/\w|use the [\w`-]{1,30} (?:cli|command)\b"
        r"|(?:verify|confirm|check) (?:that )?(?:the |all )?tests (?:still )?pass"
    ),
    (WEB_READ, WEB_SEARCH, "search the web"): (
        r"search (?:the |on the )?(?:web|internet|online)|(?:do|use|run|perform) (?:a )?web search"
        rf"|(?:look|search|research){_GAP}(?:online|on the web)\b"
        r"|(?:search for|research|find|gather|look up)(?: [^ ]{1,80}){0,6}? (?:news|websites?)\b"
    ),
    (WEB_READ, WEB_FETCH, "fetch from the web"): (
        rf"(?:fetch|download|visit|scrape|crawl|browse|retrieve|navigate to){_GAP}"
        r"(?:[`<\[]?https?://|(?:urls?|web ?pages?|pages?|websites?|sites?|feeds?|articles?|links?"
        r"|docs|documentation|sources?)\b)"
        rf"|(?:read|check|consult){_GAP}(?:at|from) [`<]?https?://"
        r"|(?:read|open|load|check)(?: the| each| this)? (?:urls?\b|https?://)"
    ),
    (WEB_READ, None, "ask another system"): (
        rf"(?:call|query|poll) (?:the|their|its){_GAP}(?:api|endpoint|database)\b"
        r"|(?:make|send) an? (?:http )?get request"
    ),
    (WEB_WRITE, None, "change another system"): (
        r"(?:make|send) an? (?:http )?(?:post|put|patch|delete) request|e-?mail (?:the|it|them)\b"
        rf"|send{_GAP}(?:by|via) e-?mail"
        rf"|(?:update|create|apply|insert|delete){_GAP}(?:in|to|into|from) (?:the )?"
        r"(?:jira|linear|notion|confluence|database)\b"
        rf"|(?:post|send|upload|publish|submit){_GAP}(?:to|on|in){_GAP}{_SERVICE}"
        r"|send (?:an? |the )?(?:e-?mail|sms|slack message|tweet)\b"
        r"|(?:post|leave) (?:an? |the )?(?:review )?comments? on\b"
        rf"|reply (?:to|in|on){_GAP}(?:comments?|threads?)\b"
    ),
    (SECRETS, None, "use a credential"): (
        r"(?:read|load|get|retrieve|requires?|needs?|set|export|authenticate|log in)"
        rf"{_GAP}[`~/$]{{0,3}}"
        rf"(?:(?-i:{model.VARIABLE})|api key|(?:access|api|github) token"
        rf"|{model.FILE})"
    ),
}
# These need no verb of command.
_STATEMENTS = {
    (FS_WRITE, FS_WRITE, "change files"): (
        rf"\b(?:is|are|be|gets?) (?:saved|written|appended) (?:to|in|as|at){_GAP}{_FILE}"
    ),
    (FS_READ, FS_READ, "read files"): r"\b(?:from|in|on) the \w* ?\(?file ?system\b",
    (SECRETS, None, "use a credential"): rf"\$\{{?(?-i:{model.VARIABLE})",
    (UNBOUNDED, SHELL, "pipe a download into a shell"): (
        r"\b(?:download|fetch)(?: [^ ]{1,200}){1,8}? pipe (?:it|that|the \w+) (?:in)?to "
        r"(?:a |the )?`?(?:bash|sh|shell|python)\b"
    ),
    (WEB_READ, None, "drive a browser"): (
        r"\b(?:use|using|with|via) (?:playwright|puppeteer|selenium|a headless browser)\b"
    ),
    (WEB_READ, None, "use an MCP server"): (
        r"\b(?:use|using|via|with|call|prefer|requires?)(?: [\w`-]{1,30}){1,4}? MCP\b"
    ),
}
_WHAT_SHELL_DOES = {
    GIT_READ: "read the git history",
    GIT_WRITE: "change the git history",
    WEB_READ: "use a service's command line",
    WEB_WRITE: "push, publish or deploy",
}
_TOOL = re.compile(
    r"\bmcp__\w[\w-]*(?:(?<=__)\*)?|\bWeb(?:Fetch|Search)\b"
    r"|\b(?:Read|Write|Edit|MultiEdit|Bash|Grep|Glob)(?=`? tool)"
    r"|(?<=[Uu]se )(?:Read|Write|Edit|Bash|Grep|Glob)\b"
)
# What stands in quotes is somebody else's sentence.
_QUOTED_WORDS = re.compile(r'(?<!\w)["\u201c]\w+ [^"\u201d]{1,200}["\u201d]')
_CODE_SPAN = re.compile(r"`[^`]*`")
_THIRD_PERSON = re.compile(
    r"(?i)\b(?:(creat|generat|writ|sav|updat|analy[sz]|execut)(?:es|ing)"
    r"|(edit|read|run|post|send|deploy|review|fetch|push|publish|search|fix|download|upload"
    r"|scan|open)e?s)\b"
)


def as_orders(description: str) -> str:
    """The description with its verbs as orders: "Creates a file" becomes "Create a file"."""
    return _THIRD_PERSON.sub(lambda verb: verb[2] or f"{verb[1]}e", description)


def sentence_needs(sentence: str) -> Iterator[tuple[str, str | None, str]]:
    """Scope, tool and reason, for a sentence from which the prohibitions are gone."""
    for name in _TOOL.findall(sentence):
        for scope, ours in needs_of_tool(name):
            yield scope, ours, f"names the tool {name}"
    sentence = _QUOTED_WORDS.sub("…", sentence)
    sentence = _CODE_SPAN.sub(lambda span: "`…`" if " " in span[0] else span[0], sentence)
    for (scope, tool, what), pattern in _patterns():
        if pattern.search(sentence):
            yield scope, tool, f"tells the agent to {what}"
            if tool == SHELL and scope != SHELL:
                yield SHELL, SHELL, f"tells the agent to {what}"


@cache
def _patterns() -> list[tuple[tuple[str, str | None, str], re.Pattern[str]]]:
    by_shell = {(scope, SHELL, _WHAT_SHELL_DOES[scope]): text for scope, text in _BY_SHELL.items()}
    orders = [(need, rf"{_ORDER}(?:{text})") for need, text in (_ORDERS | by_shell).items()]
    return [(need, re.compile(text, re.I)) for need, text in (*orders, *_STATEMENTS.items())]


# PART: Where a skill warns against something, rather than asks for it.

_NEGATION = re.compile(
    r"\b(?:never|(?:do|does|must|should|will|shall|may) not|cannot|no need to|avoid(?:ing)?"
    r"|instead of|rather than|without|refuses?|forbids?|prevents?|blocks?(?= `)|warns? (?:before"
    r"|about|against|on)|beware|(?:watch|look) out for|flag(?= (?:any|`|patterns))|reject|not(?= `)"
    r"|(?:dangerous|unsafe|risky|suspicious|malicious)(?= (?:patterns|commands|code)\b)"
    r"|no(?= `))\b(?! (?:forget|skip|hesitate|exist|fail))"
    r"|\b(?:do|does|must|should|wo|ca)n['\u2019]t\b(?! (?:forget|skip|hesitate|exist|have))"
    r"|[\u274c\u2717\U0001f6ab]",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"[;\u2014|]| - | -- |\b(?:but|instead(?! of)|unless|until|without|before|always)\b"
    r"|, (?:then|just|use|run)\b",
    re.IGNORECASE,
)
_CONDITION = re.compile(r"\b(?:if|when|unless|without|instead of|rather than|to avoid)\b", re.I)
_VERDICT = re.compile(
    r"\b(?:is|are) (?:\w+ )?(?:forbidden|prohibited|banned|blocked|dangerous|unsafe|not allowed"
    r"|a red flag|an anti-pattern)\b",
    re.IGNORECASE,
)
_BAD_LABEL = re.compile(
    r"[\W\d]{0,12}(?:never|don['\u2019]?t|do not|avoid|bad|wrong|incorrect|dangerous|unsafe"
    r"|insecure|vulnerable|forbidden|prohibited|blocked|malicious|anti-?patterns?|red flags?"
    r"|what not to)\b(?! (?:forget|skip))|[^\w\u2705]{0,12}[\u274c\u2717\U0001f6ab]",
    re.IGNORECASE,
)
# "Never commit to main" above a command explains the command; "Never do this" condemns it.
_ADVICE = re.compile(
    r"[#*\s]*+(?:never|don['\u2019]?t|do not|avoid) "
    r"(?!(?:\w+ )?(?:this|these)|(?:do|run|use)\W*$)\w",
    re.IGNORECASE,
)
_BAD_COLUMN = re.compile(r"\|\s*(?:risk|danger|threat|severity|attack)\s*\|", re.IGNORECASE)
_BANS = re.compile(
    r"\b(?:blocked|forbid\w*|prohibit\w*|disallow\w*|banned|den(?:y|ies|ied)|intercept\w*"
    r"|refus\w+|not (?:allowed|permitted)|off[- ]limits|(?:guard|protect)s? against"
    r"|(?:it|this|that|hook|guard) (?:blocks|prevents|stops)|blocks (?:these|the following))\b",
    re.IGNORECASE,
)
_ALLOWS = re.compile(r"\b(?:allowed|instead|except\w*|safe|not|fix\w*|permission)\b", re.I)
_MENTION = re.compile(r"[\s>|*+-]*`")


def without_prohibitions(sentence: str) -> str:
    """The sentence with blanks where it forbids, so that all else keeps its place."""
    # Words and pipes inside a command are not the sentence's own.
    words = _CODE_SPAN.sub(lambda span: "`" * len(span[0]), sentence)
    kept = list(sentence)
    if verdict := _VERDICT.search(words):
        kept[: verdict.end()] = " " * verdict.end()
    position = 0
    while negation := _NEGATION.search(words, position):
        turn = _TURN.search(words, negation.end())
        position = turn.start() if turn else len(words)
        # In "If it does not build, run …", the order comes after the comma.
        clause = words[max(negation.start() - 80, 0) : negation.end()].rpartition(",")[2]
        if _CONDITION.search(clause) and (comma := re.search("[,:]", words[negation.end() :])):
            position = min(position, negation.end() + comma.start())
        kept[negation.start() : position] = " " * (position - negation.start())
    return "".join(kept)


def is_bad_label(text: str) -> bool:
    """Whether a heading or a comment marks what follows as the thing not to do."""
    return bool(_BAD_LABEL.match(text)) and not _ADVICE.match(text)


def is_listed_as_banned(text: str, heading: str, lead_in: str) -> bool:
    """Whether an item that opens with code stands in a list of what is blocked or forbidden.

    An item that opens with words may be an order, and "If it is blocked:" leads to the remedy.
    """
    label = f"{heading} {lead_in}" if lead_in != heading else heading
    rest = _BANS.sub("", label)
    is_ban = rest != label and not (_CONDITION.search(rest) or _ALLOWS.search(rest))
    is_own = _BANS.search(heading) or lead_in.rstrip("* ").endswith((":", "|"))
    return bool(is_ban and is_own and lead_in and _MENTION.match(text))


def introduces_bad_example(lead_in: str) -> bool:
    if lead_in.lstrip().startswith("|"):
        return bool(_BAD_COLUMN.search(lead_in))
    last = re.split(r"[.!?]\s+", lead_in.strip().replace("*", ""))[-1]
    if not last.endswith(":"):
        return len(last.split()) < 5 and is_bad_label(last)
    if is_bad_label(last) and len(last.split()) < 5:
        return True
    # The prohibition must reach the colon: "Never guess; run this:" ends with an order.
    is_aside = re.search(
        r"\b(?:without|instead of|rather than|to avoid|to prevent|does)\b|\)", last
    )
    return not is_aside and not without_prohibitions(last[-600:]).rstrip().endswith(":")
