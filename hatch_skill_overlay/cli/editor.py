"""Open the user's editor, at a line if we know how to tell it that."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

import click

_WITH_PLUS = re.compile(
    r"[gmn]?vim?|nano|pico|emacs(?:client)?|micro|kak|joe|gedit|sensible-editor"
)
_WITH_COLON = re.compile(r"subl|hx|helix|zed")
_WITH_GOTO = re.compile(r"code|codium|cursor|windsurf")


def open_editor(path: Path, line: int | None = None) -> None:
    usual = (name for name in ("sensible-editor", "vim", "nano") if shutil.which(name))
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or next(usual, None)
    name = str(path)
    if editor and line:
        program = Path(editor.split('"')[1] if editor[0] == '"' else editor.partition(" ")[0]).stem
        if _WITH_PLUS.fullmatch(program):
            editor += f" +{line}"
        elif _WITH_GOTO.fullmatch(program):
            editor, name = f"{editor} --goto", f"{path}:{line}"
        elif _WITH_COLON.fullmatch(program):
            name = f"{path}:{line}"
    try:
        click.edit(filename=name, editor=editor)
    except click.ClickException as problem:
        hint = "Name your editor in VISUAL or EDITOR, or give --old and --new."
        raise click.ClickException(f"{problem.message}\n  {hint}") from None
