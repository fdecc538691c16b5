"""The worker process: Jinja's sandbox, set up for skills, under limits of time and memory.

Jinja does not record which template line wrote which output line. So each piece of a template is
compiled with a mark in front that names its file and line. A template never sees the marks, since
`_Sandbox.concat` takes them out of any text that it captures. Importing this module is slow.
"""

from __future__ import annotations

import copy
import faulthandler
import functools
import gc
import inspect
import json
import marshal
import pickle
import re
import signal
import sys
import time
import traceback
from collections.abc import (
    Callable,
    Collection,
    Generator,
    Iterable,
    Iterator,
    Mapping,
    MutableMapping,
)
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import date
from datetime import time as time_of_day
from pathlib import Path
from types import CodeType
from typing import Any, ClassVar, cast

import jinja2
from jinja2 import nodes
from jinja2.environment import TemplateModule
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from hatch_skill_overlay.diagnostics import Diagnostic, SkillOverlayError, did_you_mean, error
from hatch_skill_overlay.disk.reader import TEXT_BYTES
from hatch_skill_overlay.document.frontmatter import parse_frontmatter, quote
from hatch_skill_overlay.document.text import line_at, split_lines, text_digest, to_lf
from hatch_skill_overlay.project.template_text import (
    COSTLY_HINT,
    JINJA_OPENER,
    TEMPLATE_MEMORY,
    Ask,
    JobResult,
    OriginSpan,
    RenderJob,
    Request,
    TemplateText,
    mask_literal_braces,
    template_failure,
)

_MAIN = "<main>"
_RAW_HINT = "To keep the braces as text, wrap them in {% raw %}."
_ADD_HINTS = {
    "commands": "Add it under [tool.skill-overlay.commands].",
    "project": "Add it under [project]. A dynamic field counts only if Hatch computes it.",
}
_MARK = re.compile(r"\0(\d{1,9}),([01]),([^\0]*)\0")
"""A template's line, the step of an `OriginSpan`, and the template's path."""
_STRING = r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """
_TAG = re.compile(
    rf"""
      \{{%[-+]?\s*raw\s*-?%\}} .*? \{{%[-+]?\s*endraw\s*[-+]?%\}}
    | \{{\# .*? \#\}}
    | \{{\{{ (?:[^"'{{}}] | {_STRING})* \}}\}}
    | \{{% (?:[^"'{{}}] | {_STRING})* %\}}
    """,
    re.VERBOSE | re.DOTALL,
)
"""A raw block, a comment, or a tag whose end is certain because it has no braces in it."""
_SET_ASIDE = re.compile(r"\0(\d+)\n*\0")
_FRONTMATTER = re.compile(r"---[ \t]*\n(?:.*\n)*?---[ \t]*\n")
_BLANKS_ABOVE_FRONTMATTER = re.compile(r"\s*\n(?=---[ \t]*\n)")
_FILTERS_THAT_CALL_STR = (
    *("capitalize", "center", "e", "escape", "forceescape", "format", "lower", "replace"),
    *("safe", "string", "striptags", "title", "trim", "upper", "urlize"),
)
_LONGEST_FRONTMATTER = 100_000
_LONGEST_MESSAGE = 1000
_MOST_DIAGNOSTICS = 1000
_TICK_SECONDS = 0.25


class _LimitError(SkillOverlayError):
    """A template went past a limit."""

    def __init__(self, message: str, hint: str = COSTLY_HINT) -> None:
        super().__init__(error("template.limit", message, hint=hint))


def serve() -> None:
    """Answer the jobs that arrive on standard input, until it ends."""
    _limit_memory()
    # The imports made no garbage, and compiling makes little.
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    # The parent's first message only asks whether this process has started.
    job = _ask_parent(pickle.load(sys.stdin.buffer))
    while True:
        with _time_limit(job.seconds) as ask:
            result = TemplateRun(job, ask).render()
        job = _ask_parent(result)


def _ask_parent(message: object) -> Any:
    """Send a message to the parent process, and return its reply."""
    sys.stdout.buffer.write(pickle.dumps(message))
    sys.stdout.buffer.flush()
    return pickle.load(sys.stdin.buffer)


def _limit_memory() -> None:
    """Let this process grow by no more than the limit. Only Linux enforces that."""
    if sys.platform == "linux":
        import resource

        # A lower limit may be in force already.
        with suppress(OSError, ValueError), open("/proc/self/statm", "rb") as sizes:
            most = int(sizes.read().split()[0]) * resource.getpagesize() + TEMPLATE_MEMORY
            resource.setrlimit(resource.RLIMIT_AS, (most, most))


@contextmanager
def _time_limit(seconds: float) -> Iterator[Ask]:
    """Raise in the block once its time is up, and end the process if the block still runs on.

    The block gets a function that asks the parent. The wait for an answer does not count.
    """
    # Time on the processor, so that a busy machine does not fail a build.
    deadline = time.process_time() + seconds

    def check_time(*_: object) -> None:
        if time.process_time() > deadline:
            raise _LimitError(f"the template ran for over {seconds:g} seconds")

    if sys.platform == "win32":
        # Windows has no such timers, so this goes by the clock, with room to spare.
        def ask_off_the_clock(request: Request) -> Any:
            faulthandler.cancel_dump_traceback_later()
            check_time()
            answer = _ask_parent(request)
            faulthandler.dump_traceback_later(seconds * 3, exit=True)
            return answer

        faulthandler.dump_traceback_later(seconds * 3, exit=True)
        yield ask_off_the_clock
        faulthandler.cancel_dump_traceback_later()
    else:
        signal.signal(signal.SIGALRM, check_time)
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, _TICK_SECONDS, _TICK_SECONDS)
        signal.setitimer(signal.ITIMER_PROF, seconds + 1)
        yield _ask_parent
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)


class TemplateRun(jinja2.BaseLoader):
    """One rendering of one template. It is also Jinja's loader for that template's partials."""

    def __init__(self, job: RenderJob, ask: Ask) -> None:
        self._job = job
        self._ask = ask
        self._main_path = str(job.template.path)
        self._templates: dict[str, jinja2.Template] = {}
        self._diagnostics: list[Diagnostic] = []
        self._frontmatter_text = ""
        self._new_code: bytes | None = None

    def render(self) -> JobResult:
        """Render the job's template. Any failure is returned as a diagnostic."""
        try:
            environment = self._make_sandbox()
            pieces = environment.get_template(_MAIN).generate()
            return self._result_of(environment.concat(self._watch_for_frontmatter(pieces)))
        except Exception as problem:  # A template can raise whatever Python can.
            return self._result_for_exception(problem)

    def load(
        self,
        environment: jinja2.Environment,
        name: str,
        globals: MutableMapping[str, Any] | None = None,  # noqa: A002
    ) -> jinja2.Template:
        """Return the compiled main template or partial that Jinja asks for by name."""
        name = str(name)[:_LONGEST_MESSAGE]
        source = self._job.template if name == _MAIN else self._request(Request("partial", name))
        if source is None:
            raise jinja2.TemplateNotFound(name)
        code = self._main_code() if name == _MAIN else _compile_partial(source, name)
        template = jinja2.Template.from_code(environment, code, globals or {})
        self._templates[str(source.path)] = template
        return template

    def report_undefined(self, message: str, name: str | None, owner: object) -> None:
        """Record at the current line that `name` is no variable, or no attribute of `owner`."""
        hint = "Correct the name, or give a fallback with the 'default' filter."
        if name and owner is jinja2.utils.missing:
            known = [*self._job.variables, *self._job.tables, "read_file"]
            hint = (
                _spelling_hint(name, "variables", known) or "Define it in the 'variables' setting. "
            )
            message, hint = f"'{name}' is not defined", hint + _RAW_HINT
        elif name and isinstance(owner, _LazyTable):
            message, table = f"'{owner._name}.{name}' is not defined", owner._name
            hint = _spelling_hint(str(name), table, owner).rstrip() or _ADD_HINTS.get(table, hint)
        path, line = self._main_path, None
        for frame, number in traceback.walk_stack(inspect.currentframe()):
            if template := self._templates.get(frame.f_code.co_filename):
                path, line = frame.f_code.co_filename, template.get_corresponding_lineno(number)
                break
        found = error("template.undefined", message[:_LONGEST_MESSAGE], Path(path), line, hint)
        if len(self._diagnostics) < _MOST_DIAGNOSTICS and found not in self._diagnostics:
            self._diagnostics.append(found)

    def _request(self, request: Request) -> Any:
        if isinstance(answer := self._ask(request), SkillOverlayError):
            raise answer
        return answer

    def _main_code(self) -> CodeType:
        """Return the job's compiled code if it was made from this very text. Else compile anew."""
        digest, earlier = text_digest(self._job.template.text), self._job.compiled
        old_digest, code = marshal.loads(earlier) if earlier else (None, None)
        if old_digest != digest:
            code = _compile(self._job.template, _MAIN)
            self._new_code = None if earlier is None else marshal.dumps((digest, code))
        return cast(CodeType, code)

    def _make_sandbox(self) -> _Sandbox:
        undefined = type("Undefined", (_ReportingUndefined,), {"_run": self})
        environment = _Sandbox(loader=self, undefined=undefined)

        def read_file(path: object, region: object = None) -> Any:
            name = None if region is None else str(region)[:_LONGEST_MESSAGE]
            return self._request(Request("file", str(path)[:_LONGEST_MESSAGE], name))

        read_file.__qualname__ = "read_file"  # Python's error for a wrong argument shows this name.
        # Few templates use their frontmatter, and YAML is slow to import.
        values = functools.cache(lambda text: parse_frontmatter(split_lines(text)).values)
        frontmatter = _LazyTable("frontmatter", lambda: values(self._frontmatter_text))
        environment.globals.update(frontmatter=frontmatter, read_file=read_file)
        # As globals, imported macros see the variables too. As a copy, no skill changes another's.
        environment.globals.update(copy.deepcopy(self._job.variables))
        for kind, keys in self._job.tables.items():
            requests = {key: Request(kind, key) for key in keys}
            resolve = functools.cache(self._request)
            environment.globals[kind] = _LazyTable(kind, requests.copy, resolve)
        for partial in self._job.imports:
            for name, value in vars(environment.get_template(partial).module).items():
                if not name.startswith("_") and name not in self._job.variables:
                    environment.globals[name] = value
        return environment

    def _watch_for_frontmatter(self, pieces: Iterator[str]) -> Iterator[str]:
        """Pass the output on, and fill the `frontmatter` variable once that has been printed."""
        head = ""
        for piece in pieces:
            yield piece
            head = (head + _MARK.sub("", piece)).lstrip()
            if match := _FRONTMATTER.match(head):
                self._frontmatter_text = match[0]
            if match or len(head) > _LONGEST_FRONTMATTER or not "---".startswith(head[:3]):
                break
        yield from pieces

    def _result_of(self, output: _CapturedText) -> JobResult:
        """Return the job's result: the output's text, and the origin of each of its lines."""
        text, first_line = to_lf(str(output)), 1
        # An escape, or a folder's name in another encoding, can give text that no file can hold.
        text.encode()
        # Tags such as `import` and `set` leave their line ends above the frontmatter.
        starts_with_tag = self._job.template.text.lstrip().startswith("{")
        if starts_with_tag and (blanks := _BLANKS_ABOVE_FRONTMATTER.match(text)):
            text, first_line = text[blanks.end() :], 1 - blanks[0].count("\n")
        origins = list(self._origins(output._with_marks, first_line))
        return JobResult(text, tuple(self._diagnostics), origins, compiled=self._new_code)

    def _origins(self, marked: str, output_line: int) -> Iterator[OriginSpan]:
        """Yield the origins of the output. A line comes from where its first character does."""
        parts = ["1", "0", self._main_path, *_MARK.split(marked)]
        is_at_line_start = True
        for index in range(0, len(parts), 4):
            line, step, path, text = parts[index : index + 4]
            # A template can print text that looks like a mark, and name any file in it.
            path = path if path in self._templates else self._main_path
            text = to_lf(text)
            if text and is_at_line_start:
                yield output_line, path, int(line), int(step)
            elif "\n" in text:
                yield output_line + 1, path, int(line) + int(step), int(step)
            if text:
                output_line += text.count("\n")
                is_at_line_start = text.endswith("\n")

    def _result_for_exception(self, problem: Exception) -> JobResult:
        path, line = self._main_path, None
        # Jinja rewrites the traceback so that it names templates and their lines.
        for frame, number in traceback.walk_tb(problem.__traceback__):
            if frame.f_code.co_filename in self._templates:
                path, line = frame.f_code.co_filename, number
        if isinstance(problem, jinja2.TemplateNotFound):
            problem = cast(Exception, self._ask(Request("why missing", str(problem.name))))
        failure = _explain(problem)
        found = (
            d if d.path else replace(d, path=Path(path), line=line) for d in failure.diagnostics
        )
        return JobResult(None, (*self._diagnostics, *found), (), isinstance(failure, _LimitError))


class _LazyTable(Mapping[str, object]):
    """A table that is worked out only when it is used. `resolve` turns an entry into its value."""

    def __init__(
        self,
        name: str,
        entries: Callable[[], Mapping[str, Any]],
        resolve: Callable[[Any], object] = lambda entry: entry,
    ) -> None:
        self._name, self._entries, self._resolve = name, entries, resolve

    def __getitem__(self, key: str) -> object:
        return self._resolve(self._entries()[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __contains__(self, key: object) -> bool:
        return key in self._entries()


def _spelling_hint(name: str, table: str, known: Collection[str]) -> str:
    """Return a sentence that names the key of the table that was probably meant, if any."""
    for key in known:
        if "-" in key and name in (key.partition("-")[0], key.replace("-", "_")):
            return f'Jinja reads a hyphen as a minus, so write {table}["{key}"]. '
    return did_you_mean(name, known)


def _explain(problem: Exception) -> SkillOverlayError:
    """Return our error for an exception that a template raised."""
    if isinstance(problem, SkillOverlayError):
        return problem
    # With no memory left even for a traceback, Python loses its error and gives a SystemError.
    if isinstance(problem, MemoryError | OverflowError | SystemError):
        return _LimitError("the template ran out of memory")
    if isinstance(problem, RecursionError):
        hint = "Look for a file that includes itself, or a macro that calls itself."
        return _LimitError("the template's includes, macros or tags are nested too deeply", hint)
    message, hint = f"the template failed: {problem}", f"Fix the expression. {_RAW_HINT}"
    if isinstance(problem, UnicodeEncodeError):
        character = problem.object[problem.start]
        message = f"the template gives {character!r}, which is not a valid character"
        hint = "Correct the escape; if it comes from the folder's name, use a UTF-8 locale."
    return template_failure(message[:_LONGEST_MESSAGE], hint)


def _compile(source: TemplateText, name: str) -> CodeType:
    """Compile a template so that its output records source lines and keeps literal braces."""
    environment = _Sandbox(undefined=jinja2.StrictUndefined)
    masked, mask = mask_literal_braces(source.text)
    skeleton, prose = _set_prose_aside(masked)

    def restore(text: str) -> str:
        return _SET_ASIDE.sub(lambda found: prose[int(found[1])], text).replace(mask, "{")

    parser = _TagTrackingParser(environment, skeleton, name, str(source.path))
    try:
        tree = parser.parse()
        for node in list(tree.find_all((nodes.Output, nodes.Const, nodes.Concat))):
            if isinstance(node, nodes.Output):
                node.nodes = list(_with_marks(node.nodes, source.path, restore))
            elif isinstance(node, nodes.Const) and isinstance(node.value, str):
                node.value = node.value.replace(mask, "{")
            elif isinstance(node, nodes.Concat):
                # `~` would print any Python object, and our `string` filter does not.
                node.nodes = [nodes.Filter(n, "string", [], [], None, None) for n in node.nodes]
        return environment.compile(tree, name, str(source.path))
    except jinja2.TemplateSyntaxError as problem:
        message, line = (problem.message or "invalid syntax").rstrip("."), problem.lineno
        hint = f"Fix the tag. {_RAW_HINT}"
        if unclosed := _unclosed_tag(masked, message, line, parser.open_tags):
            line, opener, closer = unclosed
            message, hint = f"this {opener} is never closed", f"Close it with {closer}."
            hint += "" if "raw" in opener else f" {_RAW_HINT}"
        found = error("template.syntax", message[:_LONGEST_MESSAGE], source.path, line, hint)
        raise SkillOverlayError(found) from None


_compile_partial = functools.lru_cache(maxsize=256)(_compile)
"""Each partial is compiled once for all skills."""


def _set_prose_aside(source: str) -> tuple[str, list[str]]:
    """Return the source with a number in the place of each text between tags, and those texts.

    Jinja reads plain text slowly. Line numbers stay, and so do the spaces that a tag may strip.
    """
    pieces, prose, done = [], list[str](), 0
    while True:
        opener = JINJA_OPENER.search(source, done)
        between = source[done : opener.start() if opener else None]
        if text := between.strip():
            line_ends = "\n" * text.count("\n")
            between = between.replace(text, f"\0{len(prose)}{line_ends}\0", 1)
            prose.append(text)
        pieces.append(between)
        if not (opener and (tag := _TAG.match(source, opener.start()))):
            return "".join(pieces) + (source[opener.start() :] if opener else ""), prose
        pieces.append(tag[0])
        done = tag.end()


def _with_marks(
    pieces: list[nodes.Expr], path: Path, restore: Callable[[str], str]
) -> Iterator[nodes.Expr]:
    """Yield the pieces that a template prints, each after a marker of its file and line."""
    for piece in pieces:
        if isinstance(piece, nodes.TemplateData):
            piece.data = f"\0{piece.lineno},1,{path}\0{restore(piece.data)}"
        else:
            yield nodes.TemplateData(f"\0{piece.lineno},0,{path}\0", lineno=piece.lineno)
        yield piece


class _TagTrackingParser(Parser):
    """Jinja's parser, which also keeps the line and the name of each tag that it is inside of."""

    open_tags: tuple[tuple[int, str], ...] = ()

    def parse_statement(self) -> nodes.Node | list[nodes.Node]:
        self.open_tags += ((self.stream.current.lineno, self.stream.current.value),)
        statement = super().parse_statement()
        self.open_tags = self.open_tags[:-1]
        return statement


def _unclosed_tag(
    source: str, message: str, error_line: int, open_tags: tuple[tuple[int, str], ...]
) -> tuple[int, str, str] | None:
    """Return the line, the start and the missing end of the tag that caused a syntax error.

    Jinja notices an open tag only later, often at the very end of the template.
    """
    if "end of raw" in message:
        return error_line, "{% raw %}", "{% endraw %}"
    # The end of an outer block shows that the inner one is still open.
    ends_outer = any(open_tags[-1][1] == f"end{name}" for _, name in open_tags)
    if ends_outer or (open_tags and "end of template. Jinja was looking" in message):
        line, name = open_tags[-2 if ends_outer else -1]
        return line, f"{{% {name} %}}", f"{{% end{name} %}}"
    broken = _TAG.sub(lambda tag: "\n" * tag[0].count("\n"), source)
    for found in re.finditer(r"(?s)(\{[{%])(.*?)(?=\{[{%]|\Z)", broken):
        line, closer = line_at(broken, found.start()), "}}" if found[1] == "{{" else "%}"
        if closer not in found[2]:
            return (line, found[1], closer) if line <= error_line else None
    return None


class _CapturedText(str):
    """The output of a template, macro or block, with a copy that records its source lines."""

    _with_marks: str


class _Sandbox(SandboxedEnvironment):
    """Jinja's sandbox, changed so that a template prints no Python object and obeys the limits."""

    # `%` needs a guard. Jinja would work the others out while compiling, where errors have no line.
    intercepted_binops = frozenset(("%", "+", "*", "**"))

    def __init__(self, **options: Any) -> None:
        # Each template runs once, so optimizing would only cost time.
        super().__init__(
            finalize=_value_to_print, keep_trailing_newline=True, optimized=False, **options
        )
        # Builds are reproducible.
        del self.filters["random"], self.globals["lipsum"]
        self.filters.update({name: _guarded(self.filters[name]) for name in _FILTERS_THAT_CALL_STR})
        self.policies["json.dumps_kwargs"] = {"sort_keys": True, "default": _as_data}
        urlencode = self.filters["urlencode"]
        self.filters["urlencode"] = lambda value: urlencode(_as_data(value))
        self.filters.update(yaml=_as_yaml, pprint=_as_yaml, join=_join_filter, from_json=_from_json)

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Look up an attribute. A table's key wins over a method of that name."""
        if isinstance(obj, dict | _LazyTable) and attribute in obj:
            return obj[attribute]
        return super().getattr(obj, attribute)

    def concat(self, pieces: Iterable[str]) -> _CapturedText:
        """Join the pieces of output without their source markers. Raise if they are too long."""
        plain, marked, size = [], [], 0
        for piece in pieces:
            marked.append(piece._with_marks if isinstance(piece, _CapturedText) else piece)
            plain.append(_MARK.sub("", piece))
            size += len(plain[-1])
            if size > TEXT_BYTES:
                too_long = _LimitError(f"the template makes over {TEXT_BYTES:,} characters")
                if isinstance(pieces, Generator):
                    # Raised inside the template, the error gets its line.
                    pieces.throw(too_long)
                raise too_long
        text = _CapturedText("".join(plain))
        text._with_marks = "".join(marked)
        return text

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function for a template. `str.format` gets only printable arguments."""
        if getattr(function, "__name__", None) == "format":
            # A field such as `{0[key]}` needs the value itself.
            text = str(getattr(getattr(function, "__wrapped__", function), "__self__", ""))
            has_fields = bool(re.search(r"\{\w*[.\[]", text))
            args = tuple(
                each if has_fields and not callable(each) else _printable(each) for each in args
            )
        return super().call(context, function, *args, **kwargs)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        """Apply an operator for a template. A string's other operand is made printable first."""
        if isinstance(left, str) and "%(" not in left:
            right = tuple(map(_printable, right)) if isinstance(right, tuple) else _printable(right)
        return super().call_binop(context, operator, left, right)


def _value_to_print(value: object) -> object:
    return value._with_marks if isinstance(value, _CapturedText) else _printable(value)


def _printable(value: object) -> object:
    """Return the value in a form that `str` may print. A list or a table becomes JSON."""
    if isinstance(value, jinja2.Undefined):
        return value
    data = _as_data(value)
    if isinstance(data, dict | list):
        return quote(data)
    return "" if data is None else data


def _as_yaml(value: object) -> str:
    return quote(_as_data(value))


def _from_json(text: object) -> object:
    if isinstance(text, jinja2.Undefined):
        return text
    try:
        return json.loads(str(text))
    except json.JSONDecodeError as problem:
        hint = f"Make the program print only JSON. It printed: {problem.doc[:80]!r}"
        raise template_failure(
            f"the text given to 'from_json' is not JSON: {problem}", hint
        ) from None


def _as_data(value: object) -> object:
    """Return the value as plain data, such as a settings file holds. Raise for any other object."""
    if isinstance(value, jinja2.Undefined | TemplateModule):
        return _MARK.sub("", str(value))
    if value is None or isinstance(value, str | int | float | date | time_of_day):
        return value
    if isinstance(value, Mapping):
        return {str(key): _as_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_data, value))
    if isinstance(value, Iterable):
        hint = "Turn it into text with a filter, such as: | join(', ')"
        raise template_failure("this expression gives a sequence, not text", hint)
    name = getattr(value, "__name__", None) or getattr(value, "name", None)
    if callable(value) and isinstance(name, str):
        hint = f"Call it, as in {name}(), or correct the name."
        raise template_failure(f"'{name}' is a macro or a method, not text", hint)
    raise template_failure("this expression gives no text", "Print one of its attributes.")


@functools.cache
def _guarded(text_filter: Callable[..., object]) -> Callable[..., object]:
    """Return one of Jinja's filters, changed to take only printable values."""
    # Some filters get Jinja's context before the value.
    start = 1 if hasattr(text_filter, "jinja_pass_arg") else 0

    @functools.wraps(text_filter)
    def guarded(*args: object, **kwargs: object) -> object:
        rest = (each if each is None else _printable(each) for each in args[start + 1 :])
        return text_filter(*args[:start], _printable(args[start]), *rest, **kwargs)

    return guarded


@jinja2.pass_context
def _join_filter(
    context: Context, value: Any, d: str = "", attribute: str | int | None = None
) -> str:
    if attribute is not None:
        value = context.environment.call_filter("map", value, (), {"attribute": attribute}, context)
    return str(d).join(str(_printable(each)) for each in value)


class _ReportingUndefined(jinja2.StrictUndefined):
    """An undefined value that reports an error and lets the run go on, so that all are reported."""

    _run: ClassVar[TemplateRun]
    """Jinja takes a class rather than a factory, so each run sets this in a subclass."""

    def _report_use(self, *_: object, **__: object) -> Any:
        name = None if self._undefined_hint else self._undefined_name
        self._run.report_undefined(self._undefined_message, name, self._undefined_obj)
        return self

    def _report_as_number(self) -> Any:
        self._report_use()
        return 0

    def __str__(self) -> str:  # type: ignore[override]
        self._report_use()
        return f"{{{{ {self._undefined_name} }}}}"

    def __bool__(self) -> bool:  # type: ignore[override]
        self._report_use()
        return False

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        self._report_use()
        return iter(())

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._report_use()

    __repr__ = __str__
    __call__ = __getitem__ = __contains__ = __pos__ = __neg__ = _report_use
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = _report_use
    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _report_use
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = (
        _report_use
    )
    __len__ = __int__ = __hash__ = _report_as_number
