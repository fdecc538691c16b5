"""`read_file`, `commands` and `project`: the parts of a skill that come from the project's code."""

import json
import os
import subprocess
import sys

import pytest

from hatch_skill_overlay.project import commands
from tests.support import Folder, needs_symlinks, skill_text, wait_for

BUILT = "build/skills/qa/SKILL.md"
EXAMPLE = """\
import acme
# --8<-- [start:connect]
client = acme.connect(f"{{name}} {% raw %}")
    # --8<-- [start:inner]
client.ping()
    # --8<-- [end:inner]
# --8<-- [end:connect]
client.close()
"""


def body_of(text):
    return text.partition("---\n\n")[2]


def with_command(project, code, body="{{ commands.usage }}\n"):
    project.write("tool.py", code)
    project.write("skill-overlay.toml", '[commands]\nusage = ["python", "tool.py", "$HOME *"]\n')
    project.template(body=body)


def counting(home):
    """Return a program that prints a line, and counts its runs outside the project."""
    return f"print('Usage.'); print(file=open({str(home / 'runs')!r}, 'a'))"


@pytest.mark.parametrize(
    "saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")]
)
def test_a_file_and_its_region_arrive_as_written(cli, project, saved):
    project.write("examples/a.py", saved(EXAMPLE))
    project.template(body='{{ read_file("examples/a.py") }}')
    project.template("part", '{{ read_file("examples/a.py", region="connect") }}')
    assert body_of(cli("show", "qa").stdout) == EXAMPLE
    assert body_of(cli("show", "part").stdout) == (
        'client = acme.connect(f"{{name}} {% raw %}")\nclient.ping()\n'
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ('"examples/b.py"', "Did you mean 'examples/a.py'?"),
        ('"examples/a.py", region="conect"', "Did you mean 'connect'?"),
        ('"open.py", region="x"', "open.py:2 has no end"),
        ('"../outside.txt"', "outside the project"),
        ('"/etc/passwd"', "outside the project"),
        ('"examples"', "it is a folder"),
        ('""', "it is a folder"),
        ('"examples/../open.py"', "has '..' in it"),
        ('"open.py", section="x"', "failed: read_file() got an unexpected"),
        ('".env"', "hidden"),
        ('"ignored.txt"', "git ignores it"),
        ('"CLAUDE.local.md"', "personal"),
        ('"skills/qa/SKILL.local.md"', "personal"),
    ],
)
def test_a_file_that_cannot_be_read_is_an_error_at_its_line(cli, project, arguments, words):
    for name in ("../outside.txt", ".env", "ignored.txt", "CLAUDE.local.md"):
        project.write(name, "SECRET\n")
    project.write("skills/qa/SKILL.local.md", "")
    project.write("examples/a.py", EXAMPLE)
    project.write("open.py", "\n# --8<-- [start:x]\n")
    project.write(".gitignore", "ignored.txt\n")
    project.template(body=f"Text.\n{{{{ read_file({arguments}) }}}}\n")
    project.commit()
    output = cli("show", "qa", code=1).output
    assert "SKILL.md.tmpl:7: error:" in output
    assert words in output
    assert "SECRET" not in output


@needs_symlinks
@pytest.mark.parametrize("target", ["../outside.txt", ".env", "ignored.txt"])
def test_a_link_reads_no_more_than_a_path(cli, project, target):
    project.write(target, "SECRET\n")
    project.write(".gitignore", "ignored.txt\n")
    (project / "link.txt").symlink_to(target)
    project.template(body='{{ read_file("link.txt") }}\n')
    assert "SECRET" not in cli("show", "qa", code=1).output


def test_a_build_follows_a_changed_file_and_a_changed_program(cli, project):
    with_command(project, "print('one')", "{{ commands.usage }}\n")
    project.template("quote", '{{ read_file("tool.py") }}\n')
    for word in ("one", "two"):
        project.write("tool.py", f"print('{word}')")
        for _ in range(2):
            cli("build", "--allow-commands")
        assert body_of(project.read(BUILT)) == f"{word}\n"
        assert word in project.read("build/skills/quote/SKILL.md")


def test_an_included_source_file_with_tags_gets_a_warning(cli, project):
    project.write("templates/example.py", '\nprint(f"{{name}}")\n')
    project.write("templates/plain.py", "print(1)\n")
    project.template(body='{% include "example.py" %}{% include "plain.py" %}')
    (found,) = json.loads(cli("check", "--json").stdout)["diagnostics"]
    assert (found["id"], found["line"]) == ("template.included-code", 2)


def test_a_command_runs_once_in_the_root_with_no_shell(cli, project, home, monkeypatch):
    with_command(
        project, f"{counting(home)}; import os, sys; print(os.listdir('skills'), sys.argv)"
    )
    project.write("skills/qa/more.md.tmpl", "{{ commands.usage }}{{ commands['usage'] }}")
    monkeypatch.chdir(project / "skills/qa")
    cli("build", "--allow-commands", "--host", "claude", "--host", "codex")
    built = project.read("build/skills/codex/qa/SKILL.md")
    assert body_of(built) == "Usage.\n['qa'] ['tool.py', '$HOME *']\n"
    assert len(home.read("runs").splitlines()) == 1


def test_the_output_is_never_rendered_and_may_be_data(cli, project):
    code = """print('[{"name": "{{ name }}"}, {"name": "b"}]')"""
    with_command(
        project, code, "{% for c in commands.usage | from_json %}{{ c.name }};{% endfor %}"
    )
    assert body_of(cli("show", "qa", "--allow-commands").stdout) == "{{ name }};b;"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("import sys; sys.exit('No database.')", "exit code 1 [command.failed]"),
        ("import sys; sys.exit('No database.')", "| No database."),
        ("import time; time.sleep(600)", "was stopped after 2 seconds"),
        ("while True: print('x' * 99999)", "more than 8 MiB"),
        ("import sys; sys.stdout.buffer.write(b'\\xff')", "other than UTF-8"),
        ("input()", "'$HOME *'\n  | EOFError"),
        ("print('No key.'); raise SystemExit(2)", "| No key."),
        ("import sys; print('Usage.', file=sys.stderr)", "only to standard error"),
        ("print('Usage')", "is not JSON"),
    ],
)
def test_a_failed_command_is_an_error_at_its_line(cli, project, monkeypatch, code, words):
    monkeypatch.setattr(commands, "COMMAND_SECONDS", 2 if "sleep" in code else 60)
    with_command(project, code, "{{ commands.usage | from_json }}\n")
    output = cli("build", "--allow-commands", code=1).output
    assert "SKILL.md.tmpl:6: error:" in output
    assert words in output
    assert not (project / "build").exists()


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ('[commands]\nusage = "acme --help"', "without a shell"),
        ('[commands]\nusage = ["no-such-program"]', "cannot start 'no-such-program'"),
        ('[commands]\nusag = ["acme"]', "Did you mean 'usag'?"),
        ('[commands]\nusage-text = ["acme"]', 'write commands["usage-text"]'),
        ('[commands]\nusage = ["./tool.py"]', "name its interpreter"),
        ('[commands]\nusage = ["skill-overlay", "build", "--allow-commands"]', "without end"),
    ],
)
def test_a_wrong_command_says_what_to_do(cli, project, settings, words):
    with_command(project, "")
    project.write("skill-overlay.toml", settings)
    assert words in cli("build", "--allow-commands", code=1).output


def test_the_output_is_the_same_on_every_machine(cli, project):
    code = """
import json, pathlib, sys, textwrap
root, home = pathlib.Path.cwd(), pathlib.Path.home()
print(root, f"({home}/.acme)", json.dumps(str(root)))
print(textwrap.fill(str(home), 9, subsequent_indent="  "))
print("\\x1b[1;31mred\\x1b[0m", sys.flags.hash_randomization)
"""
    with_command(project, code)
    text = cli("show", "qa", "--allow-commands").stdout
    assert body_of(text) == '. (~/.acme) "."\n~\nred 0\n'


@pytest.mark.skipif(os.name == "nt", reason="Windows has no signals or process groups")
def test_a_signal_is_named_and_no_child_outlives_its_command(cli, project):
    with_command(project, "import os; os.kill(os.getpid(), 9)")
    assert "was ended by signal 9" in cli("show", "qa", "--allow-commands", code=1).output
    os.mkfifo(project / "pipe")
    with open(os.open(project / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb", 0) as pipe:
        child = "subprocess.Popen(['sleep', '60'], stdout=open('pipe', 'w'))"
        with_command(project, f"import subprocess; {child}")
        cli("show", "qa", "--allow-commands")
        wait_for(lambda: pipe.read() == b"")


@pytest.mark.parametrize("source", ['read_file("tool.py")', "commands.usage"])
def test_a_quoted_placeholder_never_becomes_the_slot(cli, project, source):
    code = 'print("""\n<<USER_OVERLAY>>\n""")\n'
    project.overlay("Team rule.\n")
    with_command(project, code, f"{{{{ {source} }}}}\n")
    assert (
        "tmpl:6: error: this line inserts" in cli("show", "qa", "--allow-commands", code=1).output
    )
    project.template(body=f"```\n{{{{ {source} }}}}\n```\n\n<<USER_OVERLAY>>\n")
    quoted, _, rest = cli("show", "qa", "--allow-commands").stdout.rpartition("```")
    assert "\n<<USER_OVERLAY>>\n" in quoted
    assert "Team rule." in rest


def test_a_variable_may_still_be_called_commands(cli, project):
    project.write("skill-overlay.toml", 'variables.commands = ["a", "b"]')
    project.template(body="{{ commands | join }}")
    assert body_of(cli("show", "qa").stdout) == "ab"


@pytest.mark.parametrize("command", [["build"], ["check"], ["show", "qa"]])
def test_a_command_runs_only_once_the_workspace_is_trusted(cli, project, home, command):
    with_command(project, counting(home))
    project.commit()
    assert "command.not-allowed" in cli(*command, code=1).output
    assert not (home / "runs").exists()
    assert "builds run: python tool.py" in cli("init", "--yes").output
    cli(*command)
    assert (home / "runs").exists()


def test_a_workspace_that_gets_nothing_is_not_trusted_to_run_commands(cli, project, home):
    with_command(project, counting(home))
    project.template("plain")
    project.overlay("Team rule.\n")
    project.commit()
    for command in (["apply"], ["install", ".", "plain"]):
        assert "is now trusted" not in cli(*command).output
    assert "run 'skill-overlay init'" in cli("check", code=1).output
    assert not (home / "runs").exists()
    assert (
        "template commands are used" in cli("install", ".", "plain", "--scope", "workspace").output
    )


def test_a_download_in_a_trusted_workspace_is_not_trusted(cli, project, home, monkeypatch):
    with_command(project, "")
    project.commit()
    cli("init", "--yes")
    with_command(Folder(project / "download"), counting(home))
    monkeypatch.chdir(project / "download")
    cli("show", "qa", code=1)
    assert not (home / "runs").exists()


@pytest.mark.parametrize("flags", [["--in-place"], []])
def test_install_takes_the_finished_files_or_says_what_is_missing(cli, project, home, flags):
    with_command(project, counting(home))
    project.write("skills/qa/notes.md.tmpl", "For {{ name }}.\n")
    project.overlay("## Team\n\nTeam rule.\n")
    project.commit()
    cli("init", "--yes")
    assert "never runs a source's code" in cli("install", ".", code=1).output
    assert not (home / "runs").exists()

    cli("build", *flags)
    cli("install", ".")
    installed = Folder(home / ".claude/skills/qa")
    assert {name for name in installed.contents() if name[0] != "."} == {"SKILL.md", "notes.md"}
    assert "Usage." in installed.read("SKILL.md")
    assert installed.read("SKILL.md").count("Team rule.") == 1
    assert len(home.read("runs").splitlines()) == 1


@pytest.mark.parametrize("flags", [["--in-place"], []])
@pytest.mark.parametrize(
    "name", ["skills/qa/SKILL.md.tmpl", "templates/part.md", ".claude/skills/qa/SKILL.local.md"]
)
def test_install_takes_no_finished_files_that_are_out_of_date(cli, project, home, flags, name):
    with_command(project, "print(1)", '{{ commands.usage }} OLD\n{% include "part.md" %}')
    project.write("templates/part.md", "OLD part.\n")
    project.overlay("OLD rule.\n")
    cli("build", "--allow-commands", *flags)
    project.write(name, project.read(name).replace("OLD", "NEW"))
    assert f"is older than {name}" in cli("install", ".", code=1).output
    cli("build", "--allow-commands", *([] if flags else ["--in-place"]))
    cli("install", ".")
    assert "NEW" in home.read(".claude/skills/qa/SKILL.md")


def test_install_from_git_quotes_files_and_takes_team_overlays(cli, project, home, monkeypatch):
    with_command(project, "print('Usage.')")
    project.template("quote", '{{ read_file("tool.py") }}\n')
    project.overlay("Team rule.\n", "quote")
    project.commit()
    project.write(".gitignore", "tool.py\n")
    project.commit()
    monkeypatch.chdir(home.path)
    cli("install", project.path.as_uri(), "quote")
    text = home.read(".claude/skills/quote/SKILL.md")
    assert "print('Usage.')" in text
    assert "Team rule." in text
    assert "--in-place' and commit" in cli("install", project.path.as_uri(), "qa", code=1).output


@pytest.mark.parametrize("name", ["tool.py", ".hidden/tool.py"])
def test_a_watch_follows_the_program_and_not_what_it_writes(project, name):
    with_command(project, "")
    project.write("skill-overlay.toml", f'commands.usage = ["python", "{name}"]')
    project.write(name, "print('one'); print(file=open('runs.txt', 'a'))")
    command = [sys.executable, "-m", "hatch_skill_overlay", "build", "--watch", "--allow-commands"]
    with open(project / "log.txt", "w") as log, subprocess.Popen(command, stderr=log) as watch:
        try:
            wait_for(lambda: "Watching" in project.read("log.txt"))
            project.write(name, project.read(name).replace("one", "two"))
            wait_for(lambda: "two" in project.read(BUILT))
        finally:
            watch.kill()
    assert len(project.read("runs.txt").splitlines()) <= 3


def with_version(project, table, code):
    project.write(
        "pyproject.toml",
        '[project]\nname = "Acme"\ndescription = "Tools."\nrequires-python = ">=3.11"\n'
        f'dynamic = ["version"]\n[tool.hatch.version]\npath = "v.py"\n{table}\n',
    )
    project.write("v.py", code)
    body = "{{ project.name }} {{ project.version }}: {{ project.description }}"
    project.template(body=body + " {{ project['requires-python'] }}")


@pytest.mark.parametrize(
    ("table", "code"),
    [("", "__version__ = '2.0-RC1'"), ("pattern = 'V: (?P<version>.+)'", "# V: 2.0rc1")],
)
def test_a_version_in_a_file_needs_no_trust(cli, project, table, code):
    with_version(project, table, code)
    assert body_of(cli("show", "qa").stdout) == "Acme 2.0rc1: Tools. >=3.11"


def test_a_computed_version_follows_the_rule_for_commands(cli, project, home):
    with_version(project, 'source = "code"', f'{counting(home)}\n__version__ = ".".join("20")')
    project.write("skills/plain/SKILL.md.tmpl", skill_text("plain", "{{ project.name }}"))
    cli("show", "plain")
    assert "command.not-allowed" in cli("show", "qa", code=1).output
    assert not (home / "runs").exists()
    assert "Acme 2.0: Tools." in cli("show", "qa", "--allow-commands").stdout


def test_a_version_that_cannot_be_had_says_why(cli, project):
    with_version(project, 'source = "code"', "raise ValueError('No tag.')")
    output = cli("show", "qa", "--allow-commands", code=1).output
    assert "No tag." in output
    assert "Traceback" not in output
    project.write("pyproject.toml", project.read("pyproject.toml").partition("[tool")[0])
    assert "only if Hatch computes it" in cli("show", "qa", code=1).output


def test_a_metadata_hook_gives_its_fields(cli, project):
    project.write(
        "pyproject.toml",
        '[project]\nname = "acme"\nversion = "1"\ndynamic = ["description"]\n'
        "[tool.hatch.metadata.hooks.custom]\n",
    )
    project.write(
        "hatch_build.py",
        "from hatchling.metadata.plugin.interface import MetadataHookInterface as Base\n"
        "class Hook(Base):\n    def update(self, metadata): metadata['description'] = 'Made.'\n",
    )
    project.template(body="{{ project.description }}")
    cli("show", "qa", code=1)
    assert body_of(cli("show", "qa", "--allow-commands").stdout) == "Made."


@pytest.mark.skipif(os.name == "nt", reason="the program is a shell script")
def test_a_program_may_be_named_by_its_path_from_the_root(cli, project, monkeypatch):
    with_command(project, "")
    project.write("bin/usage", "#!/bin/sh\necho From the shell.\n").chmod(0o755)
    project.write("skill-overlay.toml", 'commands.usage = ["bin/usage"]')
    monkeypatch.chdir(project / "skills")
    assert "From the shell." in cli("show", "qa", "--allow-commands").stdout
