"""Tell which program a shell command calls, and its scopes from tables of programs."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise, product, takewhile

from hatch_skill_overlay.pins.scopes import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SECRETS,
    WEB_READ,
    WEB_WRITE,
)


def word_set(text: str) -> frozenset[str]:
    """Return the set of the text's whitespace-separated words."""
    return frozenset(text.split())


_SHELLS = word_set("sh bash zsh dash ksh ash fish pwsh powershell cmd $shell")
_OTHER_INTERPRETERS = word_set(
    "python py node nodejs deno bun tsx ts-node ruby perl php lua rscript osascript"
)
INTERPRETERS = dict.fromkeys(_SHELLS, "shell") | dict.fromkeys(_OTHER_INTERPRETERS, "script")
EVALUATORS = word_set("eval source . iex invoke-expression invoke-command")
HTTP_CLIENTS = word_set(
    "curl wget http https xh fetch aria2c iwr irm invoke-webrequest invoke-restmethod "
    "start-bitstransfer"
)
KEYWORDS = word_set("for case local declare readonly return function set unset test read alias")
_PACKAGE_RUNNERS = word_set("npx bunx uvx pnpx")
# Words, and pairs of words, that stand before the real command.
_PREFIXES = word_set(
    "sudo doas env time timeout gtimeout nohup nice exec command builtin xargs watch stdbuf "
    "busybox if then else elif while until do ! { } $ ps>"
)
_PREFIX_PAIR = re.compile(r"(?:uv|poetry|pdm|pipenv|pipx) run|(?:bundle|p?npm) exec|python -m")
# Flags whose value would be taken for a subcommand.
_FLAGS_WITH_VALUE = word_set(
    "-C -c -R -T -n --repo --git-dir --work-tree --namespace --context --profile --region --prefix "
    "--filter --with --from --python --project --kubeconfig"
)
# Clients of other systems. They only read, unless a subcommand is a verb of change.
SERVICES = word_set(
    "gh glab aws az azd gcloud gsutil bq kubectl oc helm argocd flux vercel netlify wrangler fly "
    "flyctl heroku firebase supabase railway doctl stripe vault jira acli linear sentry-cli gws "
    "rclone hf huggingface-cli eas fastlane databricks sf"
)
VERBS_OF_CHANGE = word_set(
    "create delete update edit set put add remove rm apply patch replace scale restart undo deploy "
    "publish push upload sync cp mv merge close reopen comment review ready fork rerun cancel "
    "install upgrade uninstall rollback start stop terminate invoke send exec drain up write "
    "enable disable assign transfer promote submit annotate attach modify reset destroy"
)
# Programs that are also everyday words. Outside a shell block, they need a flag or a path.
EVERYDAY_WORDS = word_set(
    "open make just task file find head tail less tree sort source export date which sleep kill "
    "touch patch convert mail diff stat swift java go bundle mix black next pass security echo "
    "fetch http https claude codex gemini linear stripe vault fly trash zip cat eval . cmd ping"
)

# Entries are separated by commas, and `a|b` is either word. The longest entry that fits counts.
_NODE = "npm|pnpm|yarn|bun"
_TABLE = {
    (): f"""echo|printf|date|pwd|cd|which|sleep|export|uname|whoami|ps|kill|pkill|lsof|open|tmux,
        xdg-open|pbcopy|make|just|task|java|swift|xcrun|adb|systemctl|chdir|write-host,
        {_NODE}|pip|pipx|uv|poetry|pdm|hatch|conda|cargo|go|gem|bundle|composer|dotnet|brew,
        docker|podman|terraform|tofu|pulumi|openssl|rails|rake|mix|flutter|gh|glab|git|mise""",
    (FS_READ,): f"""cat|head|tail|less|ls|find|fd|grep|egrep|rg|ag|tree|wc|stat|du|diff|file|awk,
        sed|jq|yq|sort|source|sqlite3|pdftotext|ffprobe|shasum|sha256sum|ast-grep|cloc|semgrep,
        get-content|get-childitem|select-string|test-path|import-csv,
        pytest|jest|vitest|mocha|rspec|phpunit|tox|nox|mypy|pyright|eslint|ruff|flake8|pylint,
        shellcheck|golangci-lint|bandit|tsc|prettier|biome|playwright|phpstan|rubocop|swiftlint,
        {_NODE} test|run, cargo test|check|clippy|run, go test|vet|run, dotnet test|run,
        terraform|tofu validate, helm lint|template, mvn|mvnw|gradle|gradlew""",
    (FS_WRITE,): f"""mkdir|touch|rm|rmdir|tee|ln|chmod|chown|mktemp|truncate|dd|shred|trash,
        set-content|add-content|out-file|new-item|remove-item|export-csv|ssh-keygen|crontab,
        {_NODE}|cargo|uv|poetry init|new|remove|uninstall|version, uv venv, go mod init,
        dotnet|hatch|rails new, rails generate, venv|virtualenv""",
    (FS_READ, FS_WRITE): f"""cp|mv|rsync|tar|zip|unzip|gzip|gunzip|7z|patch|pandoc|ffmpeg|magick,
        convert|soffice|libreoffice|qpdf|pdftk|pdftoppm|pdflatex|black|isort|rustfmt|gcc|clang,
        javac|cmake|xcodebuild|xcodegen|copy-item|move-item|expand-archive|compress-archive,
        ruff|biome format, cargo|go|terraform|tofu fmt|fix|generate, {_NODE} run build|format,
        {_NODE}|cargo|go|dotnet|swift|uv|hatch|poetry|vite|next|mkdocs|gradle|gradlew build,
        mvn|mvnw clean|package|install|verify|compile""",
    (WEB_READ,): f"""ping|dig|nslookup|whois|nmap|traceroute|lighthouse|agent-browser|pip-audit,
        {_NODE}|composer|cargo view|info|audit|outdated|search, git ls-remote|fetch,
        terraform|tofu plan|show|output, pulumi preview, docker|podman pull|build|search|run,
        docker compose up|build|pull, docker-compose, claude|codex|gemini|trivy|snyk|pg_dump""",
    # Nothing tells a query that asks from a query that changes, so it counts as both.
    (WEB_READ, WEB_WRITE): "psql|mysql|mariadb|mongosh|mongo|redis-cli|sqlcmd|clickhouse-client",
    (WEB_READ, FS_WRITE): f"""{_NODE} install|i|ci|add|update|upgrade|create|dlx,
        pip|pipx|uv|poetry|pdm|conda|mamba|gem|bundle|composer|cargo|brew|apt|apt-get|dnf|yum|apk
        |winget|choco|scoop|snap|rustup|mise|pod|playwright install|add|update|upgrade|require
        |sync|lock|download|generate|create-project,
        uv pip|tool|python install, go get|install, go mod tidy|download, dotnet add|restore,
        terraform|tofu init, git clone|submodule, gh repo clone, gh run|release download,
        yt-dlp|install-module|cookiecutter|copier|degit""",
    (WEB_WRITE,): f"""ssh|scp|sftp|ftp|nc|ncat|sendmail|mail|mutt|send-mailmessage|ansible-playbook,
        {_NODE}|cargo|uv|poetry|hatch|pdm|vsce|changeset publish|unpublish|deprecate|yank,
        {_NODE} run deploy|release|publish, make|just|mvn|mvnw deploy|release|publish,
        twine upload, gem|docker|podman push, dotnet nuget push, mkdocs gh-deploy,
        terraform|tofu apply|destroy|import, pulumi up|destroy, cdk|sam|serverless deploy|destroy,
        prisma migrate, prisma db push, alembic upgrade|downgrade, rails db:migrate, dbt run|build,
        git push, docker buildx push""",
    (GIT_READ,): """git status|diff|log|show|blame|grep|rev-parse|rev-list|ls-files|ls-tree
        |describe|shortlog|reflog|merge-base|symbolic-ref|for-each-ref|cat-file|show-ref|diff-tree
        |check-ignore|name-rev|branch|tag|remote|config, git stash|worktree list|show""",
    (GIT_WRITE,): """git add|commit|init|update-ref|notes|gc|filter-branch|filter-repo,
        git remote add|remove|rename|set-url""",
    (GIT_WRITE, FS_WRITE): """git checkout|switch|merge|rebase|reset|restore|revert|cherry-pick
        |stash|apply|am|rm|mv|clean|worktree|bisect""",
    (GIT_WRITE, FS_WRITE, WEB_READ): "git pull, gh pr checkout",
    (SECRETS,): """gh auth token, op read|item|run|inject, bw get, pass show, sops|doppler,
        security find-generic-password|find-internet-password, secret-tool lookup, git credential,
        get-credential|get-secret""",
    (SECRETS, WEB_READ): """vault read, vault kv get, aws secretsmanager get-secret-value,
        gcloud auth print-access-token|print-identity-token, gcloud secrets versions access,
        az keyvault secret show, az account get-access-token, kubectl get secret|secrets,
        docker|npm login""",
}
SCOPES_BY_COMMAND = {
    words: scopes
    for scopes, entries in _TABLE.items()
    for entry in re.sub(r"\s+\|", "|", entries).split(",")
    for words in product(*(word.split("|") for word in entry.split()))
}
KNOWN_PROGRAMS = frozenset(words[0] for words in SCOPES_BY_COMMAND).union(
    INTERPRETERS, HTTP_CLIENTS, SERVICES, _PACKAGE_RUNNERS, EVALUATORS
)
_SCOPES_BY_VERB = {
    **dict.fromkeys(
        word_set("init new create generate scaffold build export convert"), (FS_WRITE,)
    ),
    **dict.fromkeys(word_set("install add download"), (FS_WRITE, WEB_READ)),
    **dict.fromkeys(word_set("fetch scrape crawl login"), (WEB_READ,)),
    **dict.fromkeys(word_set("deploy publish upload push send post migrate"), (WEB_WRITE,)),
}

_SUBCOMMAND = re.compile("[a-z][a-z0-9:-]{0,23}")
_SENDING_FLAG = re.compile(
    r"-[sSLfkiv]*[dFT]|--(?:data|form|json|upload-file|post-|body-)|-Body$|-InFile$"
)
_SAVING_FLAG = re.compile(
    r"-[sSLfkJ#]*[oO][sSLfJ]*$|--output|--remote-name|-Out[Ff]ile$|-Destination$"
)
_PRINTING_FLAG = re.compile(r"(?:^| )-(?:[a-zA-Z]*O ?(?:-|/dev/null)|-spider|-output-document=-)")
_LISTING_FLAG = re.compile(r"-[lr]$|--(?:list|contains|(?:no-)?merged|points-at|sort|format|show)")
_WRITING_FLAG = re.compile(r"--(?:fix|write|in-?place|out(?:put|file|-?dir|put-dir)?)(?:=|$)")
_WRITING_FLAG_BY_PROGRAM = {
    **dict.fromkeys(("sed", "perl", "yq"), re.compile("-[Epn]*i|--in-?place")),
    "find": re.compile("(?:-delete|rm|mv|cp|-i)$"),
}
_CHANGING_METHOD = re.compile(r"(?i)(?:-[a-z]*X|--request=|--method=)?(?:POST|PUT|PATCH|DELETE)")


@dataclass(frozen=True)
class Call:
    """A program with its arguments, without prefixes such as `sudo` or `NAME=value`."""

    path: str
    program: str
    arguments: tuple[str, ...]

    @property
    def operands(self) -> list[str]:
        """The arguments that are neither a flag nor a flag's value."""
        return [
            word
            for before, word in pairwise(("", *self.arguments))
            if not word.startswith("-") and before not in _FLAGS_WITH_VALUE
        ]

    @property
    def table_key(self) -> tuple[str, ...]:
        """The longest key of `SCOPES_BY_COMMAND` that the call starts with, or an empty tuple."""
        words = (self.program, *self.operands[:3])
        return next((words[:n] for n in (4, 3, 2, 1) if words[:n] in SCOPES_BY_COMMAND), ())

    @property
    def title(self) -> str:
        """The program with its subcommands, as in `gh pr create`."""
        words = self.table_key[1:]
        if self.program in SERVICES and (operands := self.operands):
            # A rule that denies a command matches its start, so no word may be skipped.
            words = self.arguments[self.arguments.index(operands[0]) :][:2]
        return " ".join([self.program, *takewhile(_SUBCOMMAND.fullmatch, words)])


def parse_call(words: Sequence[str]) -> Call | None:
    """Return the call in a command's words, or `None` if the words run no program."""
    index = 0
    while index < len(words):
        word = words[index]
        following = words[index + 1] if index + 1 < len(words) else ""
        program = _program_name(word)
        if word == "command" and following in ("-v", "-V"):
            return Call(word, "which", ())
        takes_value = word in _FLAGS_WITH_VALUE or word == "-u" or following == "="
        if takes_value or _PREFIX_PAIR.fullmatch(f"{program} {following}"):
            index += 2
        elif (
            program in _PREFIXES
            or re.match(r"\$?[A-Za-z_][\w:]*\+?=|-|\d+[smh]?$", word)  # Assignment, flag, time.
            or (program in _PACKAGE_RUNNERS and _program_name(following) in KNOWN_PROGRAMS)
        ):
            index += 1
        else:
            return Call(word, program, tuple(words[index + 1 :]))
    return None


def looks_like_command(text: str) -> bool:
    """Return whether text that nothing marks as shell, such as inline code, is a command."""
    words = text.split()[:40]
    call = parse_call(words)
    if not call:
        return False
    if re.search(r"\.(?:sh|bash|py|[cm]?js|ts|ps1|rb)$", call.path):
        return call.path.startswith("./") or any(w.startswith("-") for w in call.arguments)
    if len(call.path) < 200 and re.match(r"(?:\./|(?:\S*/)?\.?bin/)[\w/-]+$", call.path):
        return "bin/" in call.path or bool(call.arguments)
    if call.program not in KNOWN_PROGRAMS or not call.arguments or call.arguments[0][0] in "=:({":
        return False
    if call.path[0].isupper() and "-" not in call.path and call.program != "iex":
        return False
    if call.program in EVERYDAY_WORDS and len(call.table_key) < 2:
        is_target = call.program in ("make", "just") and len(words) == 2
        return is_target or any(re.match(r"""--?\w|["'$~.]|\w+[/.:][\w/]""", w) for w in words[1:3])
    return True


def scopes_of_call(call: Call) -> set[str]:
    """Return the scopes that a call needs besides the shell."""
    scopes = _scopes_of_program(call)
    writing_flag = _WRITING_FLAG_BY_PROGRAM.get(call.program, _WRITING_FLAG)
    if call.program not in SERVICES and any(map(writing_flag.match, call.arguments)):
        scopes.add(FS_WRITE)
    if WEB_WRITE in scopes and any(word.startswith("--dry-run") for word in call.arguments):
        scopes = scopes - {WEB_WRITE} | {WEB_READ}
    return scopes


def saved_files(call: Call) -> list[str]:
    """Return the files into which an HTTP client saves its download."""
    targets = [after for flag, after in pairwise((*call.arguments, "")) if _SAVING_FLAG.match(flag)]
    named = [target for target in targets if target and not re.match("-.|.*://", target)]
    if not named and (targets or call.program in ("wget", "aria2c")):
        if _PRINTING_FLAG.search(" ".join(call.arguments)):
            return []
        return [word.partition("?")[0].rpartition("/")[2] for word in call.operands]
    return [target for target in named if target not in ("-", "/dev/null", "NUL", "$null")]


def _program_name(word: str) -> str:
    """Return a program's bare name, such as `python` for `/usr/bin/python3.12`."""
    name = re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe").removesuffix("@latest")
    return re.sub(r"^(python|pip)[\d.]+$", r"\1", name)


def _scopes_of_program(call: Call) -> set[str]:
    """Return the scopes that a call needs, judged by its program and subcommands."""
    if call.program in HTTP_CLIENTS:
        return _scopes_of_http_request(call)
    if call.program in SERVICES and len(call.table_key) < 2:
        return {WEB_WRITE if _changes_service(call) else WEB_READ}
    if call.program == "git" and _sets_ref_or_config(call):
        return {GIT_WRITE}
    if call.program == "rsync" and any(re.match(r"[\w@.$-]+:", w) for w in call.operands):
        return {FS_READ, FS_WRITE, WEB_WRITE}
    return set(SCOPES_BY_COMMAND[call.table_key]) if call.table_key else _guess_scopes(call)


def _guess_scopes(call: Call) -> set[str]:
    """Return the scopes of a program that no table knows, from a verb, a URL or a flag."""
    if not re.fullmatch(r"[\w$.@-]+", call.program) or call.program in KEYWORDS:
        return set()
    scopes = {FS_WRITE} if "-o" in call.arguments else set()
    if call.program in _PACKAGE_RUNNERS or any(re.match(r"https?://", w) for w in call.operands):
        scopes.add(WEB_READ)
    for word in call.operands[:2]:
        scopes.update(_SCOPES_BY_VERB.get(re.split("[-:_.]", _program_name(word))[0], ()))
    return scopes


def _sets_ref_or_config(call: Call) -> bool:
    """Return whether `git branch`, `git tag` or `git config` sets something, rather than lists."""
    action, *rest = call.operands or [""]
    if action == "config":
        return len(rest) > 1 and not any(word.startswith("--get") for word in call.arguments)
    only_lists = not rest or any(map(_LISTING_FLAG.match, call.arguments))
    return action in ("branch", "tag") and not only_lists


def _scopes_of_http_request(call: Call) -> set[str]:
    arguments = call.arguments
    sends = any(map(_SENDING_FLAG.match, arguments)) and {"-G", "--get"}.isdisjoint(arguments)
    # Nothing tells a POST that asks from a POST that changes, so it counts as both.
    scopes = {WEB_READ}
    if sends or any(map(_CHANGING_METHOD.fullmatch, arguments)):
        scopes.add(WEB_WRITE)
    if saved_files(call):
        scopes.add(FS_WRITE)
    return scopes


def _changes_service(call: Call) -> bool:
    """Return whether a call of a client such as `gh` or `aws` changes the remote system."""
    operands, arguments = call.operands, call.arguments
    if operands[:1] == ["api"]:
        has_fields = not {"-f", "-F", "--field", "--raw-field", "--input"}.isdisjoint(arguments)
        if "graphql" in operands:
            has_fields = any("mutation" in word for word in arguments)
        sends = has_fields and "GET" not in arguments
        return sends or any(map(_CHANGING_METHOD.fullmatch, arguments))
    depth = 5 if call.program in ("az", "gcloud", "gws") else 2
    has_verb = any(word.partition("-")[0] in VERBS_OF_CHANGE for word in operands[:depth])
    return has_verb or "--prod" in arguments or operands[:2] == ["workflow", "run"]
