"""What a Markdown document tells the agent to do, in its commands and in its sentences.

Whatever the document forbids, or shows as a bad example, is no need.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache

from hatch_skill_overlay.document.frontmatter import body_start
from hatch_skill_overlay.pins.needs import commands as shell
from hatch_skill_overlay.pins.needs.code import (
    SECRET_FILE,
    SECRET_VARIABLE,
    script_needs,
    shell_needs,
    unbounded_needs,
)
from hatch_skill_overlay.pins.needs.commands import word_set
from hatch_skill_overlay.pins.needs.shell_syntax import Command, parse_commands
from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    GIT_WRITE,
    SECRETS,
    SHELL,
    UNBOUNDED,
    WEB_FETCH,
    WEB_READ,
    WEB_SEARCH,
    WEB_WRITE,
    Need,
    scopes_of_tool,
)

_SHELL_FENCES = word_set(
    "bash sh shell zsh fish ! powershell pwsh ps1 ps cmd bat batch shellscript"
)
_PLAIN_FENCES = {"", *word_set("text txt plain plaintext console terminal shell-session")}
_SCRIPT_FENCES = word_set("python py python3 javascript js typescript ts node")
_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d+[.)]) +)?(`{3,}+|~{3,}+)[ \t]*+([^`\s]*+)[^`]*$")
_HEADING = re.compile(r" {0,3}#{1,6} |\s*<[a-z_-]+>\s*$|\*\*[^*]+\*\*:?\s*$")
_ITEM = re.compile(r"[ \t>]*+(?:[-*+] |\d+[.)] |\|)")
_ENDS_PARAGRAPH = re.compile(rf"\s*$|{_FENCE.pattern}|{_HEADING.pattern}|{_ITEM.pattern}")
_SENTENCE = re.compile(r"(?>(?:`[^`]{0,600}`|e\.g\.|i\.e\.|[^.!?]|[.!?](?!\**\s)){1,600})[.!?]?")
_ORDER_TO_RUN = re.compile(
    r"(?i)\b(?:run|execute)(?: (?:this|it|the following|the \w+ below)\b|:)|\b(?:run|execute) "
    r"(?:\w+ ){0,3}(?:code|script|snippet|python)\b"
)
# Without backticks, only an unmistakable command counts.
_BARE_COMMAND = re.compile(
    r"(?<=\b[Rr]un )(?:git|gh|npm|pnpm|pip|cargo|docker|kubectl|pytest|curl)\b(?: [a-z]+){0,2}"
    r"|(?<=\b[Uu]se )git (?:diff|log|status|show|blame|add|commit|push)\b"
    r"|\b(?:curl|wget|irm|iwr) [^`|]{1,300}\| *(?:sudo )?(?:\w*sh|python3?|node|iex)\b"
)
_LOADING_COMMAND = re.compile(r"(?<!\S)!`([^`\n]+)`")
_CODE_SPAN = re.compile(r"`([^`]+)`")
_TOOL_NAME = re.compile(
    r"\bmcp__\w[\w-]*(?:(?<=__)\*)?|\bWeb(?:Fetch|Search)\b"
    r"|\b(?:Read|Write|Edit|MultiEdit|Bash|Grep|Glob)(?=`? tool)"
    r"|(?<=[Uu]se )(?:Read|Write|Edit|Bash|Grep|Glob)\b"
)
# What stands in quotes is somebody else's sentence.
_QUOTED_WORDS = re.compile(r'(?<!\w)["\u201c]\w+ [^"\u201d]{1,200}["\u201d]')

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
    r"|implement (?:the|a|it|each)\b|(?:apply|make) (?:the |each |all )?(?:fix|edit|patch|change)"
)
_SERVICE = (
    r"(?:slack|discord|teams|telegram|twitter|linkedin|jira|linear|notion|confluence|github|gitlab"
    r"|s3|npm|pypi|production|staging|(?:issue )?tracker|channel|webhook|registry|database|pr"
    r"|bucket|vercel|netlify|heroku|cloudflare|aws|azure|gcp|drive|calendar|endpoint)\b"
)
# By scope, tool and description, the orders that have that need.
_ORDERS = {
    (FS_READ, FS_READ, "read files"): (
        r"(?:read|re-read|open|load|scan|inspect|examine|explore|search|grep|review|analy[sz]e|check"
        rf"|consult|parse|look (?:at|in|for|through)|list|find|see|refer to|follow){_GAP}{_FILE}"
        rf"|(?:read|scan|inspect|examine|explore|search|review|analy[sz]e|audit){_GAP}"
        rf"(?:code|repo|repository|project|sources?|diff|logs)\b|{_CHANGES_IN_PLACE}"
    ),
    (FS_WRITE, FS_WRITE, "change files"): (
        r"(?:write|create|save|append|overwrite|delete|remove|rename"
        rf"|generate|add|copy|move|output|produce|scaffold|patch){_GAP}{_FILE}"
        r"|(?:write|save|append|store|export|output|add|record|put|log)(?: [^ ]{1,80}){0,10}? "
        rf"(?:to|in|into|as|at|under):?{_GAP}(?:{_FILE}|disk\b|`[^ `]*/)"
        rf"|(?:write|implement){_GAP}{_CODE}|add (?:an? )?(?:\w+ )?tests?\b|{_CHANGES_IN_PLACE}"
    ),
    (SHELL, SHELL, "run commands"): (
        rf"(?:run|re-?run|execute|launch|start){_GAP}(?:commands?|scripts?|tests?|suite|linters?"
        r"|lint|build|type-?check\w*|server|formatter|benchmarks?|migrations?|cli)\b"
        r"|(?:run|execute):? \[?`(?!/)[^`]+`|install (?:the |all )?(?:dependencies|packages)"
        r"|(?:use|call|invoke) `?(?:scripts|bin)/\w"
    ),
    (GIT_WRITE, SHELL, "change the git history"): (
        r"commit(?: (?:your|the|it|them|all|each|every|this|these|changes|and|after|with"
        r"|frequently|often|to (?:git|the \w* ?(?:branch|repo\w*)))\b|\.?$)|(?:rebase|cherry-pick) "
        rf"|(?:create|make|delete|switch to|check out){_GAP}"
        r"(?:branch(?:es)?|commit|worktree|git tag)\b(?! m)"
    ),
    (WEB_READ, WEB_SEARCH, "search the web"): (
        r"search (?:the |on the )?(?:web|internet|online)|(?:do|use|run|perform) (?:a )?web search"
        rf"|(?:look|search|research){_GAP}(?:online|on the web)\b"
    ),
    (WEB_READ, WEB_FETCH, "fetch from the web"): (
        rf"(?:fetch|download|visit|scrape|crawl|browse|retrieve|navigate to){_GAP}(?:[`<\[]?https?:"
        r"|(?:urls?|(?:web ?)?pages?|(?:web)?sites?|feeds?|articles?|links?|docs|documentation"
        r"|sources?)\b)|(?:read|open|load|check)(?: the| each| this)? (?:urls?\b|https?://)"
    ),
    (WEB_READ, None, "ask another system"): (
        rf"(?:call|query|poll) (?:the|their|its){_GAP}(?:api|endpoint|database)\b"
    ),
    (WEB_WRITE, SHELL, "push, publish or deploy"): (
        rf"push(?:{_GAP}(?:branch|remote|origin|commits?|tags?|changes|github)\b|(?: it)?\.?$)"
        r"|(?:create|open|file) (?:an?|one) (?:new )?issue\b"
        rf"|(?:open|create|submit|merge|close|approve|comment on|file){_GAP}(?:prs?|tickets?"
        r"|(?:pull|merge) requests?|(?:github|gitlab|jira|linear) (?:issue|release)s?)\b"
        r"(?! (?:desc|title|templ|body|summ))"
        rf"|(?:deploy|publish){_GAP}(?:{_SERVICE}|package|release|site|app)\b"
    ),
    (WEB_WRITE, None, "change another system"): (
        rf"(?:post|send|upload|publish|submit){_GAP}(?:to|on|in){_GAP}{_SERVICE}"
        r"|send (?:an? |the )?(?:e-?mail|sms|slack message|tweet)\b|e-?mail (?:the|it|them)\b"
        rf"|reply (?:to|in|on){_GAP}(?:comments?|threads?)\b"
    ),
    (SECRETS, None, "use a credential"): (
        rf"(?:read|load|get|retrieve|requires?|needs?|set|export|authenticate|log in){_GAP}"
        rf"[`~/$]{{0,3}}(?:(?-i:{SECRET_VARIABLE})|api key|(?:access|api|github) token"
        rf"|{SECRET_FILE})"
    ),
}
# These wordings count anywhere in a sentence, and not only as an order.
_STATEMENTS = {
    (FS_WRITE, FS_WRITE, "change files"): (
        rf"\b(?:is|are|be|gets?) (?:saved|written|appended) (?:to|in|as|at){_GAP}{_FILE}"
    ),
    (FS_READ, FS_READ, "read files"): r"\b(?:from|in|on) the \w* ?\(?file ?system\b",
    (SECRETS, None, "use a credential"): rf"\$\{{?(?-i:{SECRET_VARIABLE})",
    (WEB_READ, None, "use a browser or an MCP server"): (
        r"\b(?:use|using|with|via) (?:playwright|puppeteer|selenium|a headless browser)\b"
        r"|\b(?:use|using|via|with|call|prefer|requires?)(?: [\w`-]{1,30}){1,4}? MCP\b"
    ),
    (UNBOUNDED, SHELL, "pipe a download into a shell"): (
        r"\b(?:download|fetch)(?: [^ ]{1,200}){1,8}? pipe (?:it|that|the \w+) (?:in)?to "
        r"(?:a |the )?`?(?:bash|sh|shell|python)\b"
    ),
}

# The wordings with which a document forbids something, or marks a bad example.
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
# "Never do this" above a command condemns it, whereas "Never commit to main" explains it.
_BAD_LABEL = re.compile(
    r"[\W\d]{0,12}(?:bad|wrong|incorrect|dangerous|unsafe|insecure|vulnerable|forbidden|prohibited"
    r"|blocked|malicious|anti-?patterns?|red flags?|what not to|(?:never|don['\u2019]?t|do not"
    r"|avoid)(?= (?:\w+ )?(?:this|these)|(?: do| run| use)?\b(?! \w)))\b"
    r"|[^\w\u2705]{0,12}[\u274c\u2717\U0001f6ab]",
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


@dataclass(frozen=True)
class TextBlock:
    """A paragraph, a list item, a table row or a fenced block."""

    line: int = field(compare=False)
    text: str
    language: str | None
    """`None` for prose, and empty for a fence that names no language."""
    heading: str
    lead_in: str
    """The paragraph before a block or a list, or the head of a table."""


def document_needs(passages: Iterable[TextBlock]) -> Iterator[Need]:
    """Yield the needs in the passages of a Markdown document."""
    commands: list[Command] = []
    for passage in passages:
        # The agent runs a !`command` on loading, whatever the prose says.
        for found in _LOADING_COMMAND.finditer(passage.text):
            line = passage.line + passage.text.count("\n", 0, found.start())
            yield from _command_needs(found[1], line, commands)
        if _introduces_bad_example(passage.lead_in) or _is_listed_as_forbidden(passage):
            continue
        if passage.language is not None:
            yield from _fenced_block_needs(passage, commands)
        else:
            yield from _prose_needs(passage.text, passage.line, commands)
    # One step may save a download, and a later step run it.
    yield from unbounded_needs(commands)


def description_needs(description: str, line: int) -> Iterator[Need]:
    """Yield the needs in a description. What follows "Use when" is the user's request."""
    text = re.split(r"(?i)\b(?:use (?:\w+ ){0,2}when|trigger)", description)[0]
    return _prose_needs(" ".join(text.split()), line, [])


def _command_needs(text: str, line: int, commands: list[Command]) -> Iterator[Need]:
    """Return the needs in shell text, and add its commands to the document's `commands`."""
    parsed = parse_commands(text, line)
    commands += parsed
    return shell_needs(parsed)


def _fenced_block_needs(block: TextBlock, commands: list[Command]) -> Iterator[Need]:
    if block.language in _SHELL_FENCES:
        yield from _command_needs(_blank_bad_examples(block.text), block.line, commands)
    elif block.language in _PLAIN_FENCES:
        text = _blank_all_but_commands(_blank_bad_examples(block.text))
        yield from _command_needs(text, block.line, commands)
        for number, line in enumerate(block.text.split("\n"), block.line):
            if re.match(r"\s*\d+[.)] |[^\u2192]*\u2192 ", line):  # A numbered step, or an arrow.
                yield from _prose_needs(line, number, commands)
    elif block.language in _SCRIPT_FENCES and _ORDER_TO_RUN.search(block.lead_in):
        yield Need(SHELL, block.line, "tells the agent to run this code")
        yield from script_needs(block.text, block.line)


def _prose_needs(text: str, first_line: int, commands: list[Command]) -> Iterator[Need]:
    """Yield the needs in prose, and add its inline commands to `commands`."""
    for match in _SENTENCE.finditer(text):
        sentence = _blank_prohibitions(match[0].replace("\n", " "))
        line = first_line + text.count("\n", 0, match.end() - len(match[0].lstrip()))
        yield from _wording_needs(" ".join(sentence.replace("**", "").split()), line)
        for span in _CODE_SPAN.finditer(sentence):
            if shell.looks_like_command(span[1]):
                span_line = first_line + text.count("\n", 0, match.start() + span.start())
                yield from _command_needs(span[1].replace("\\|", "|"), span_line, commands)
        for command in _BARE_COMMAND.findall(_CODE_SPAN.sub("`", sentence)):
            yield from _command_needs(command, line, commands)


def _wording_needs(sentence: str, line: int) -> Iterator[Need]:
    """Yield the needs in a sentence's own words: the tools that it names, and its orders."""
    for name in _TOOL_NAME.findall(sentence):
        for scope, tool in scopes_of_tool(name):
            yield Need(scope, line, f"names the tool {name}", tool)
    sentence = _QUOTED_WORDS.sub("…", sentence)
    sentence = _CODE_SPAN.sub(lambda span: "`…`" if " " in span[0] else span[0], sentence)
    for (scope, means, action), pattern in _compiled_wordings():
        if pattern.search(sentence):
            yield Need(scope, line, f"tells the agent to {action}", means)
            if means == SHELL:
                yield Need(SHELL, line, f"tells the agent to {action}")


@cache
def _compiled_wordings() -> list[tuple[tuple[str, str | None, str], re.Pattern[str]]]:
    """Return each scope, tool and action, with the regex for the sentences that ask for it."""
    orders = [(need, rf"{_ORDER}(?:{text})") for need, text in _ORDERS.items()]
    return [(need, re.compile(text, re.I)) for need, text in (*orders, *_STATEMENTS.items())]


def _blank_bad_examples(text: str) -> str:
    """Blank the commands under a comment such as `# Bad`, up to the next gap or comment."""
    lines, is_bad = [], False
    for line in text.split("\n"):
        if not line.strip() or line.lstrip().startswith("#"):
            is_bad = bool(_BAD_LABEL.match(line))
        lines.append("" if is_bad or _BAD_LABEL.match(line.partition(" # ")[2]) else line)
    return "\n".join(lines)


def _blank_all_but_commands(text: str) -> str:
    """Return the text with each line emptied that does not look like a shell command."""
    lines, goes_on = [], False
    for line in text.split("\n"):
        is_command = goes_on or line.lstrip().startswith("$ ") or shell.looks_like_command(line)
        lines.append(line if is_command else "")
        goes_on = is_command and line.rstrip().endswith(("\\", "|"))
    return "\n".join(lines)


def _blank_prohibitions(sentence: str) -> str:
    """Replace the parts of a sentence that forbid by spaces, so that the rest keeps its place."""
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


def _is_listed_as_forbidden(item: TextBlock) -> bool:
    """Return whether the item stands in a list of things that are blocked or forbidden."""
    # An item that opens with words, and not with code, may be an order.
    if not (item.language is None and item.lead_in and re.match(r"[\s>|*+-]*`", item.text)):
        return False
    is_label = item.lead_in.rstrip("* ").endswith((":", "|"))
    label = f"{item.heading} {item.lead_in}" if is_label else item.heading
    # "If it is blocked:" leads to the remedy.
    rest = _BANS.sub("", label)
    return rest != label and not (_CONDITION.search(rest) or _ALLOWS.search(rest))


def _introduces_bad_example(lead_in: str) -> bool:
    """Return whether the text before a block, list or table marks that as what not to do."""
    if lead_in.lstrip().startswith("|"):
        return bool(_BAD_COLUMN.search(lead_in))
    last = re.split(r"[.!?]\s+", lead_in.strip().replace("*", ""))[-1]
    if (len(last.split()) < 5 or last.startswith("#")) and _BAD_LABEL.match(last):
        return True
    aside = re.search(r"\b(?:without|instead of|rather than|to avoid|to prevent|does)\b|\)", last)
    if aside or not last.endswith(":"):
        return False
    # The prohibition must reach the colon: "Never guess; run this:" ends with an order.
    return not _blank_prohibitions(last[-600:]).rstrip().endswith(":")


def split_passages(lines: Sequence[str]) -> Iterator[TextBlock]:
    """Yield the passages of a document's body, whose lines come without their ends.

    `document.markdown` follows CommonMark, where a fence in a fence turns the rest of the file
    inside out, and text indented under an XML tag is code. An agent is fooled by neither.
    """
    index = body_start(lines)
    heading = lead_in = previous = ""
    while index < len(lines):
        line, stop = lines[index], index + 1
        if fence := _FENCE.match(line):
            end, stop = _end_of_block(lines, index + 1, fence[1])
            body, language = lines[index + 1 : end], fence[2].lower().strip("{.}")
            if line.lstrip().startswith(">"):
                body = [quoted.lstrip(" >") for quoted in body]
            yield TextBlock(index + 2, "\n".join(body), language, heading, previous)
            previous = ""
        elif line.strip():
            if _HEADING.match(line):
                heading = line
            else:
                while stop < len(lines) and not _ENDS_PARAGRAPH.match(lines[stop]):
                    stop += 1
            text = "\n".join(lines[index:stop])
            is_item = bool(_ITEM.match(line))
            yield TextBlock(index + 1, text, None, heading, lead_in if is_item else "")
            if not is_item or (line.lstrip().startswith("|") and "|" not in lines[index - 1]):
                lead_in = text
            previous = text
        index = stop


def _end_of_block(lines: Sequence[str], start: int, marks: str) -> tuple[int, int]:
    """Return the index at which a fenced block's text ends, and the index to go on reading at."""
    for index in range(start, len(lines)):
        if (fence := _FENCE.match(lines[index])) and fence[1].startswith(marks):
            # A fence that names a language opens the next block, so this one was left open.
            return index, index if fence[2] else index + 1
    return len(lines), len(lines)
