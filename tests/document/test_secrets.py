"""The secrets here are made up as the tests run, so that no scanner finds one in this file."""

import random
import string

import pytest

from hatch_skill_overlay.document.secrets import Secret, find_secrets, redact, redact_logins

UPPER = string.ascii_uppercase + string.digits
HEX = "0123456789abcdef"


def noise(length, alphabet=string.ascii_letters + string.digits, seed=1):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def key_block(body):
    label = "RSA PRIVATE" + " KEY"
    return f"-----BEGIN {label}-----\n{body}\n-----END {label}-----"


REAL = [
    ("AKIA{}", noise(16, UPPER), "AWS access key"),
    ("ghp_{}", noise(36), "GitHub token"),
    ("key: sk-ant-api03-{}", noise(95), "Anthropic key"),
    ("sk-proj-{}", noise(48), "OpenAI key"),
    ("sk_live_{}", noise(24), "Stripe key"),
    ("xoxb-{}", noise(40), "Slack token"),
    ("?key=AIza{}", noise(35), "Google key"),
    ("postgres://app:{}@db.internal/app", noise(14), "password"),
    ("postgres://u:{}@host", "kQzPvXmT" + "bRwLsYhN", "password"),
    ("DB_PASSWORD={}", noise(16, string.ascii_letters), "password"),
    ("curl -u admin:{} host", noise(14), "password"),
    ('DB_PASSWORD="{}"', "Wq7!" + "mZ2#kp", "password"),
    ('password = "{}"', "Wq7!" + "mZk(2#).kp", "password"),
    ("The password is {}.", "Wq7!" + "mZ2#kp", "password"),
    ("postgres://u:{}@host", "Wq7%40" + "mZ2%23kp", "password"),
    ('{{"apiKey": "{}"}}', noise(32, HEX), "key or token"),
    ("aws_secret_access_key = {}", noise(40), "key or token"),
    ("Authorization: Bearer {}", noise(40), "authorization header"),
    (key_block("{}"), noise(64), "private key"),
]


@pytest.mark.parametrize(("template", "value", "kind"), REAL, ids=[kind for *_, kind in REAL])
def test_a_real_secret_is_found_and_redacted(template, value, kind):
    text = f"one\r\n{template.format(value)}\nlast\n"

    assert find_secrets(text) == [Secret(2, kind, template.count("\n"))]
    assert value not in redact(text)
    assert redact(text).count("\n") == text.count("\n")
    assert redact(text).endswith("\nlast\n")


@pytest.mark.parametrize(
    "text",
    [
        'password = "password123"',
        "password: SecurePass123!",
        "sk-" + "x" * 48,
        "ghp_" + "1234567890" + string.ascii_lowercase,
        "api_key: your-api-key-goes-here",
        "AKIA" + "IOSFODNN7" + "EXAMPLE",
        "sk_test_" + "4eC39HqLyjWD" + "arjtT1zdp7dc",
        "TOKEN=${GITHUB_TOKEN_2024}",
        "token: ${{ secrets.NPM_TOKEN }}",
        'secret = os.environ["S3_SECRET"]',
        "token = base64.b64encode(raw)",
        "postgres://user:password@localhost:5432/db",
        "postgres://postgres:postgresql@db",
        "mysql://root:myDbUserPwd@db",
        "amqp://guest:rabbitmqguest@broker",
        "redis://:XXXXXXXXXXXX@cache",
        "ftp://me:abcdefghijklmnop@host",
        "password = getValueFromVault",
        "await screen.findByText(/password is missing/i)).toBeVisible();",
        "password = $form->get2Fa()->value1",
        "const password = user?.v2Login?.pw1!;",
        "let token = Vault::v2::load_token_b64(path)?;",
        "mysql://me:My%50%40ssw0rd%21@db",
        'Log in with the password "G00dP4ss#1".',
        "API_KEY=my-S3cr3t-k3y-9f8A7b6C",
        "https://example.com:8080/a@b",
        f"commit {noise(40, HEX)}, sha256:{noise(64, HEX)}",
        f"nextPageToken: {noise(32)}",
        "secret: prod-db-credentials-v2",
        "sk-learn-is-a-library-for-machine-learning",
        key_block("MIIE..."),
    ],
    ids=lambda text: text[:12],
)
def test_a_placeholder_is_no_secret(text):
    assert find_secrets(text) == []
    assert redact(text) == text


@pytest.mark.parametrize("template", ["ghp_{}", "API_KEY={}"])
def test_random_keys_seldom_pass_for_placeholders(template):
    texts = [template.format(noise(36, seed=seed)) for seed in range(500)]

    assert sum(not find_secrets(text) for text in texts) <= 5


@pytest.mark.parametrize(
    ("alphabet", "most_missed"), [(string.ascii_letters, 25), (string.ascii_lowercase, 100)]
)
def test_most_passwords_of_random_letters_are_found(alphabet, most_missed):
    urls = [f"postgres://u:{noise(16, alphabet, seed)}@host" for seed in range(500)]

    assert sum(not find_secrets(url) for url in urls) <= most_missed


@pytest.mark.parametrize("login", ["u:horse", "u:p@ss", "u:a/b'c", "me@corp:1234", ":$PASSWORD"])
def test_any_password_in_a_url_can_be_hidden(login):
    name = login.partition(":")[0]

    assert redact_logins(f"psql pg://{login}@db/app") == f"psql pg://{name}:[redacted]@db/app"


def test_a_url_without_a_password_is_quoted_whole():
    text = "http://localhost:3000/@scope ssh://git@host/repo http://a:b,https://me@host"

    assert redact_logins(text) == text


def test_a_key_without_its_end_does_not_swallow_the_text_after_it():
    text = key_block(noise(64)).rpartition("\n")[0] + "\nThen run the tests.\n"

    assert redact(text) == "[redacted]\n\nThen run the tests.\n"
