import json
import re
from base64 import b64encode
from random import Random
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reknit.diagnosis import REDACTED, Redactor, secrets_in
from reknit.util.text import trim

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


def filled(form, seed):
    """The form with 20 random letters and digits for `{a20}`, and likewise for the other alphabets."""
    alphabets = {"a": ascii_letters + digits, "h": "0123456789abcdef", "u": ascii_uppercase + digits}
    alphabets |= {"l": ascii_lowercase, "b": alphabets["a"] + "+/", "w": alphabets["a"] + "_-"}
    random = Random(seed)
    return re.sub(r"\{(\w)(\d+)\}", lambda it: "".join(random.choices(alphabets[it[1]], k=int(it[2]))), form)


FORMATS = """
    A3-{u6}-{u6}-{u5}-{u5}-{u5}-{u5} ops_eyJ{b250} p8e-{a32} pat{a14}.{h64} LTAI{a20} AKCp{a69} cmVmd{a59}
    ATATT3{w186} ABIA{u16} ABSK{b120} bedrock-api-key-{b90} {a3}8Q~{w34} CLOJARS_{h60} v1.0-{h24}-{h146}
    dapi{h32} dnkey-{w26}-{w52} doo_v1_{h64} dp.pt.{a43} sl.{w135} duffel_test_{w43} EZAK{a54} EAAC{a100}
    FLWSECK_TEST-{h32}-X fo1_{w43} fm2_{b100} fio-u-{w64} glcbt-{a2}_{w20} glffct-{w20} gloas-{w64}
    glpat-{w20} GR1348941{w20} glsoat-{w20} eyJrIjoi{a70} glc_{b60} pat.{w22}.{a24}.{a20} {a14}.atlasv1.{w64}
    HRKU-AA{w58} hf_{l34} api_org_{l34} ico-{a32} s-s4t2ud-{h64} {h32}-us12 key-{h32} pk.{a60}.{a22}
    {a6}_{a29}_mmk NRAK-{u27} API-{u26} sha256~{w43} pscale_pw_{w40} PMAK-{h24}-{h34} pnu_{a36} pul-{h40}
    pypi-AgEIcHlwaS5vcmc{w60} rdme_{h70} rubygems_{h48} tk-us-{w48} SG.{w22}.{w43} xkeysib-{h64}-{a16}
    sntrys_eyJ{b90}_{b43} sm_aat_{a16} shippo_live_{h40} shpca_{h32} xoxe.xoxb-1-{u160} sgp_{h16}_{h40}
    sq0atp-{w22} rk_prod_{a24} SK{h32} tfp_{w59} hvb.{w140} AQVN{w36} ZXlKaGJHY2lPaU{a60} MT{a24}.{w6}.9{w37}
    {h32}.{a16} acme_{a32} acme_{h40} e2b_{h40} pa-{a43} zz_live_{a24} VENDOR_{u40} nova-api-v2-{a36}
    bb_live_{a27}
    123456789012345|{w27}
"""


@pytest.mark.parametrize("form", FORMATS.split())
def test_a_providers_format_or_any_prefix_with_a_random_tail(form):
    for seed in range(30):
        secret = filled(form, seed)
        assert Redactor().text(f"refused {secret}. Sorry") == f"refused {REDACTED}. Sorry", secret


@pytest.mark.parametrize(
    "template",
    [
        "Log in with password {} and go on.",
        "I changed the password to {}.",
        "The password for the staging db is now `{}`",
        "password for bob: {}",
        "Here is the access token for the bot: {}",
        "**API key**: {}",
        "| `db_password` | {} | rotated |",
        "Log in with {} as the password",
        "Das Passwort ist {}",
        "パスワードは{}です",
        '[["x-api-key", "{}"]]',
        "[(b'authorization', b'Token {}')]",
        "map[Authorization:[{}] Host:[a]]",
        "Invalid leading whitespace in header value: ' {}'",
        'Headers.append: "{}\n" is an invalid header value.',
        "db.password\n  Input should be a valid integer [type=int_parsing, input_value='{}', input_type=str]",
        "host\n  Field required [type=missing, input_value={{'a': 1, 'pa...{}'}}, input_type=dict]",
        "[{{'type': 'too_short', 'loc': ('body', 'password'), 'msg': 'Too short', 'input': '{}'}}]",
    ],
)
def test_a_secret_in_prose_a_table_a_header_or_a_validation_error(template):
    once = Redactor().text(template.format("Tr0ub4dor3xyz"))
    assert "ub4d" not in once and Redactor().text(once) == once


def test_a_known_value_is_found_when_encoded_or_escaped():
    secret = 'op"en\\sesame1'
    text = f"{b64encode(secret.encode()).decode()} {json.dumps(secret)}"
    assert Redactor().text(text, secrets_in({"password": secret})) == f'{REDACTED}== "{REDACTED}"'
