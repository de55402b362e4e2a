import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reknit.diagnosis import REDACTED, Redactor, secrets_in
from reknit.text import trim

# Keys are put together here so that no scanner mistakes this file for a leak.
BODY = "q7Xk2Lm9Zp4Rt8Vw1Yb6Nc3Hd5Jf0GsAe2Ui"
PREFIXES = "sk- sk-ant-api03- sk-proj- sk_live_ whsec_ ghp_ github_pat_ glpat- xoxb- AIza ya29. hf_ npm_ gsk_"
PEM = "-----BEGIN RSA " + "PRIVATE KEY-----\n" + f"{BODY}{BODY}\n" * 20 + "-----END RSA PRIVATE KEY-----"

TEMPLATES = [
    "Authorization: Bearer {}",
    "authorization: Basic {}",
    "sent Bearer {} upstream",
    "{{'Authorization': 'Token {}'}}",
    "headers=[('X-Api-Key', '{}')]",
    "curl -H 'X-Api-Key: {}' localhost",
    "Cookie: theme=dark; sid={}",
    "postgres://app:{}@db:5432/shop",
    "redis://:{}@cache",
    "mongodb+srv://app:a@{}@cluster/shop",
    "nats://{}@127.0.0.1:4222",
    "app:{}@tcp(db:3306)/shop",
    "https://example.com/v1?q=rain&access_token={}&page=2",
    "https://example.com/blob?sv=2024&sig={}",
    "Server=db;Uid=app;Pwd={};Database=shop",
    "AccountName=shop;AccountKey={};EndpointSuffix=example.net",
    "host=db password={} dbname=shop",
    "deploy --password {} --force",
    "deploy --api-key={}",
    "Command '['deploy', '--token', '{}']' returned non-zero exit status 1.",
    "curl -u app:{} localhost",
    "mysql -u root -p{} shop",
    "docker login -u app -p {}",
    "export STRIPE_KEY={}",
    "PGPASSWORD={} psql",
    "aws_secret_access_key = {}",
    "password: {}",
    "Incorrect API key provided: {}0123456",
    "the password is {}",
    'API_KEY: str = "{}"',
    'connect(user="app", password="two {} words")',
    'os.environ["SERVICE_TOKEN"] = "{}"',
    '{{"clientSecret": "{}"}}',
    r'body: "{{\"refresh_token\": \"{}\"}}"',
    "ALTER USER app WITH PASSWORD '{}'",
    "requests.get(url, auth=('app', '{}'))",
]

HARMLESS = [
    "max_tokens=100",
    '{"prompt_tokens": 12, "token_count": 7, "next_page_token": "abc123def456"}',
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
    "job 3f2b8c1e-5a47-4d09-9b6e-7c1d2e8f4a50",
    "KeyError: 'password'",
    "invalid token: expired",
    "SyntaxError: Unexpected token: }",
    "cat: /etc/passwd: Permission denied",
    "PWD=/srv/app PASSWORD_FILE=/run/secrets/db",
    "primary_key=id sort_key=name author=ann",
    "pip install scikit-learn task-runner-for-long-names",
    "Bearer authentication is required",
    "git@example.com:team/repo.git http://localhost:8080/users/@ann",
    "def login(user: str, password: str, token: str | None = None):",
    'api_key = os.environ["API_KEY"]',
    "client = Client(api_key=api_key, token=self.token)",
    'headers = {"Authorization": f"Bearer {token}"}',
    'password = getpass("Password: ")',
    "API_TOKEN: unbound variable",
    "if token == expected:",
    "deploy --password-stdin --token $TOKEN",
]

fragments = st.sampled_from(
    [*(t.format("hunter22") for t in TEMPLATES), *HARMLESS, REDACTED, "token", "=", ":", " ", "'", '"', "\n"]
)
texts = st.lists(fragments | st.text(max_size=5), max_size=8).map("".join)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts | st.sampled_from(["--password", "curl", "-u", "a:b"]),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(texts, inner, max_size=4),
    max_leaves=10,
)


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_secret_is_found_by_what_surrounds_it(template):
    cleaned = Redactor().text(template.format("Tr0ub4dor3x"))
    assert "ub4d" not in cleaned
    assert REDACTED in cleaned


@pytest.mark.parametrize(
    "secret",
    [
        *(prefix + BODY for prefix in PREFIXES.split()),
        "AKIA" + "Q7XK2LM9ZP4RT8VW",
        f"eyJ{BODY}.eyJ{BODY}.{BODY}",
        f"123456789:AA{BODY}",
        PEM,
        json.dumps(PEM)[1:-1],
    ],
)
def test_a_secret_is_found_by_its_shape(secret):
    assert Redactor().text(f"refused {secret} today") == f"refused {REDACTED} today"


@pytest.mark.parametrize("piece", [PEM[:300], PEM[-320:], trim(PEM, 600)])
def test_part_of_a_private_key_is_found(piece):
    assert BODY not in Redactor().text(piece)


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_text_survives(text):
    assert Redactor().text(text) == text


def test_a_plain_word_is_a_secret_where_a_setting_holds_it():
    assert Redactor().text("client_secret: swordfish\n") == f"client_secret: {REDACTED}\n"


def test_only_the_secret_goes():
    cleaned = Redactor().text("GET https://app:hunter22@example.com/v1?token=abc123&page=2 failed")
    assert cleaned == f"GET https://app:{REDACTED}@example.com/v1?token={REDACTED}&page=2 failed"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"a": [{"dbPassword": 1234, "n": 1}]}, {"a": [{"dbPassword": REDACTED, "n": 1}]}),
        ({"credentials": {"user": "ann"}}, {"credentials": REDACTED}),
        (["deploy", "--password", "x", "now"], ["deploy", "--password", REDACTED, "now"]),
        (["curl", "-u", "ann:x", "localhost"], ["curl", "-u", f"ann:{REDACTED}", "localhost"]),
        ([["X-Api-Key", "x"]], [["X-Api-Key", REDACTED]]),
        ({"name": "API_KEY", "value": "x"}, {"name": "API_KEY", "value": REDACTED}),
        ({f"sk-{BODY}": 1, f"sk-{BODY}2": 2}, {f"{REDACTED} 0": 1, f"{REDACTED} 1": 2}),
    ],
)
def test_values_lose_their_secrets(value, expected):
    assert Redactor().value(value) == expected


def test_a_value_without_secrets_stays_equal():
    value = {"max_tokens": 100, "token": None, "auth": True, "key": "a", "argv": ["ls", "--token", "--all"]}
    assert Redactor().value(value) == value


def test_variables_are_noticed_when_set_and_remembered_when_unset(monkeypatch):
    redactor = Redactor()
    assert redactor.text("got open/sesame") == "got open/sesame"
    monkeypatch.setenv("VAULT_TOKEN", "open/sesame")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "/etc/app.json")
    assert redactor.text("got open/sesame") == f"got {REDACTED}"
    monkeypatch.delenv("VAULT_TOKEN")
    assert redactor.text("open%2Fsesame in /etc/app.json") == f"{REDACTED} in /etc/app.json"


def test_an_argument_that_the_message_repeats_is_found():
    also = secrets_in({"user": "annabelle", "login": {"password": "hunter22"}})
    assert Redactor().text("annabelle/hunter22 refused", also) == f"annabelle/{REDACTED} refused"


def test_users_add_patterns():
    redactor = Redactor([r"ACME-\d+", r"(?i)pin (?P<secret>\d{4})", "RED"])
    assert redactor.text("ACME-12, PIN 1234") == f"{REDACTED}, PIN {REDACTED}"


def test_a_cycle_ends():
    cycle = []
    cycle.append(cycle)
    assert REDACTED in repr(Redactor().value(cycle))


@given(texts)
def test_redacting_text_twice_changes_nothing(text):
    once = Redactor().text(text)
    assert Redactor().text(once) == once


@given(values)
@example({"Authorization: Bearer hunter22'password'=": None})
def test_redacting_a_value_twice_changes_nothing(value):
    once = Redactor().value(value)
    assert Redactor().value(once) == once
