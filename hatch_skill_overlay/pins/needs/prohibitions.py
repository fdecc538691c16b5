"""Where a skill warns against something, rather than asks for it."""

from __future__ import annotations

import re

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
_CODE_SPAN = re.compile(r"`[^`]*`")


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
