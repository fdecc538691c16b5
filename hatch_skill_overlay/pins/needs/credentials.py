"""The names of variables and files that hold credentials."""

VARIABLE = (
    r"(?!(?:MAX|NEXT|PAGE|CSRF|HAS)_)(?:[A-Z][A-Z0-9_]{0,60})?"
    r"(?:TOKEN|SECRET|PASSWORD|PASSWD|_PAT|CREDENTIALS|DATABASE_URL|WEBHOOK_URL"
    r"|(?:API|ACCESS|SECRET|PRIVATE|AUTH|SERVICE|ROLE|SIGNING)_?KEY)(?![A-Za-z0-9_])"
)
FILE = (
    r"(?<![\w\\])(?:\.env(?:\.(?:local|prod\w*|dev\w*))?|\.netrc|\.pypirc|\.git-credentials|\.pgpass"
    r"|\.aws/credentials|\.ssh/id_\w+|\.kube/config|\.docker/config\.json|gh/hosts\.yml"
    r"|\.?credentials\.json|(?:auth|token)\.json|secrets\.(?:json|ya?ml|toml))(?![\w-]|\.\w)"
)
