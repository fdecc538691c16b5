"""What well-known programs do. Tables only; `commands.py` reads them."""

from __future__ import annotations

from hatch_skill_overlay.pins.needs.model import (
    FS_READ,
    FS_WRITE,
    GIT_READ,
    GIT_WRITE,
    SECRETS,
    WEB_READ,
    WEB_WRITE,
)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


SHELLS = names("sh bash zsh dash ksh ash fish pwsh powershell cmd $shell")
LANGUAGES = {
    **dict.fromkeys(SHELLS, "shell"),
    **dict.fromkeys(names("python py"), "python"),
    **dict.fromkeys(names("node nodejs deno bun tsx ts-node"), "javascript"),
    **dict.fromkeys(names("ruby perl php lua rscript osascript"), "other"),
}
EVALUATORS = names("eval source . iex invoke-expression invoke-command")
HTTP_CLIENTS = names(
    "curl wget http https xh fetch aria2c iwr irm invoke-webrequest invoke-restmethod "
    "start-bitstransfer"
)
# Words that stand before the real command.
WRAPPERS = names(
    "sudo doas env time timeout gtimeout nohup nice exec command builtin xargs watch stdbuf "
    "busybox if then else elif while until do ! { } $ ps>"
)
RUNNERS = names("npx bunx uvx pnpx")
# Flags whose value would be taken for a subcommand.
FLAGS_WITH_VALUE = names(
    "-C -c -R -T -n --repo --git-dir --work-tree --namespace --context --profile --region --prefix "
    "--filter --with --from --python --project --kubeconfig"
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
        docker compose up|build|pull, docker-compose, claude|codex|gemini|trivy|snyk""",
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

# Clients of other systems. They read, unless one of their words is a verb of change.
SERVICES = names(
    "gh glab aws az azd gcloud gsutil bq kubectl oc helm argocd flux vercel netlify wrangler fly "
    "flyctl heroku firebase supabase railway doctl stripe vault jira acli linear sentry-cli gws "
    "rclone hf huggingface-cli eas fastlane databricks sf"
)
VERBS_OF_CHANGE = names(
    "create delete update edit set put add remove rm apply patch replace scale restart undo deploy "
    "publish push upload sync cp mv merge close reopen comment review ready fork rerun cancel "
    "install upgrade uninstall rollback start stop terminate invoke send exec drain up write "
    "enable disable assign transfer promote submit annotate attach modify reset destroy"
)
SCOPES_OF_VERB = {
    **dict.fromkeys(names("init new create generate scaffold build export convert"), (FS_WRITE,)),
    **dict.fromkeys(names("install add download"), (FS_WRITE, WEB_READ)),
    **dict.fromkeys(names("fetch scrape crawl login"), (WEB_READ,)),
    **dict.fromkeys(names("deploy publish upload push send post migrate"), (WEB_WRITE,)),
}
# Their words are not subcommands.
KEYWORDS = names("for case local declare readonly return function set unset test read alias")
DATABASES = names("psql mysql mariadb mongosh mongo redis-cli sqlcmd clickhouse-client pg_dump")
# Programs that are also everyday words. Outside a shell block, they need a flag or a path.
ALSO_WORDS = names(
    "open make just task file find head tail less tree sort source export date which sleep kill "
    "touch patch convert mail diff stat swift java go bundle mix black next pass security echo "
    "fetch http https claude codex gemini linear stripe vault fly trash zip cat eval . cmd ping"
)


def _expand(entry: str) -> list[tuple[str, ...]]:
    commands: list[tuple[str, ...]] = [()]
    for word in " ".join(entry.split()).replace(" |", "|").split():
        commands = [(*start, choice) for start in commands for choice in word.split("|")]
    return commands


SCOPES_OF = {
    command: scopes
    for scopes, entries in _TABLE.items()
    for entry in entries.split(",")
    for command in _expand(entry)
}
KNOWN = frozenset(
    {command[0] for command in SCOPES_OF}.union(
        LANGUAGES, HTTP_CLIENTS, SERVICES, DATABASES, RUNNERS, EVALUATORS
    )
)
