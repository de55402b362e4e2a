"""Secrets that their own shape gives away, whatever they are called."""

from collections.abc import Iterator
from typing import NamedTuple

from reknit.diagnosis.patterns import compiled

Span = tuple[int, int]


class Shape(NamedTuple):
    """A pattern runs only on text that holds one of its `|`-separated clues.

    Its group, if it has one, is the secret.
    """

    clues: str
    pattern: str


_START = r"(?:(?<![A-Za-z0-9_-])|(?<=\\[nt])|(?<=%3D)|(?<=%20))"
_GAP = r"""(?:[ =]|['"], ?['"])['"]?"""  # between a flag and its value, in a shell line or a printed list
_ARGUMENT = r"""([^\s'"$-][^\s'"]*+)"""
_NOT_A_WORD = r"(?=[\w+/.~-]{0,40}?(?:[\d+/=_]|[a-z][A-Z]))"


def _prefixed(clues: str, pattern: str) -> Shape:
    return Shape(clues, _START + f"(?:{pattern})")


SHAPES = (
    # Keys that providers mark with a prefix.
    _prefixed("sk-", rf"sk-(?:(?:ant|proj|live|test)-[\w-]{{8,}}|{_NOT_A_WORD}[\w-]{{16,}}|[A-Za-z]{{20,}})"),
    _prefixed("k_live_|k_test_|whsec_", r"(?:[sr]k_(?:live|test)|whsec)_\w{10,}"),
    _prefixed("ghp_|gho_|ghu_|ghs_|ghr_|github_pat_", r"(?:gh[pousr]|github_pat)_\w{20,}"),
    _prefixed("glpat-|glrt-|gldt-", r"gl(?:pat|rt|dt)-[\w.-]{16,}"),
    _prefixed("xox|xapp-", r"(?:xox[a-z]|xapp)-[\w-]{10,}"),
    _prefixed("akia|asia", r"A[KS]IA[A-Z0-9]{16}\b"),
    _prefixed("aiza|ya29.|gocspx-", r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}"),
    _prefixed("hf_|npm_|gsk_|r8_|ntn_|dop_v1_", r"(?:hf|npm|gsk|r8|ntn|dop_v1)_[A-Za-z0-9]{30,}"),
    _prefixed("shpat_|shpss_|lin_api_|sbp_", r"(?:shpat|shpss|lin_api|sbp)_[A-Za-z0-9]{30,}"),
    _prefixed(
        "xai-|pplx-|tvly-|nvapi-|pypi-", r"(?:xai|pplx|tvly|nvapi|pypi)-" + _NOT_A_WORD + r"[\w-]{30,}"
    ),
    _prefixed("lsv2_|pcsk_|hvs.|dapi", r"(?:lsv2_|pcsk_|hvs\.)[\w-]{24,}|dapi[0-9a-f]{32}"),
    _prefixed("sg.", r"SG\.[\w-]{16,}+\.[\w-]{16,}"),
    _prefixed("age-secret-key-", r"AGE-SECRET-KEY-1[A-Z0-9]{40,}"),
    Shape(":aa", r"(?<!\d)\d{8,12}:AA[\w-]{30,}"),  # a Telegram bot
    Shape("suaa|suab|suac|suad", r"\bS[UAO][A-Z2-7]{56}\b"),  # a NATS seed
    _prefixed("eyj", r"eyJ[\w-]{8,}+\.[\w-]{4,}+\.[\w.-]*+"),  # a JWT
    # A private key, also where trimming has cut off one of its ends.
    Shape(
        "private key",
        r"(?s)-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,6}-----"
        r"(?:(?:(?!-----).)*+-----END [A-Z ]{0,40}-----|(?:\s|\\[nr]|[A-Za-z0-9+/=]{16,}+)*+[\w+/=]*+)",
    ),
    Shape("-----end", r"(?<![\w+/=])(?:[\w+/=]++(?:\r?\n|\\n)){1,120}+-----END [A-Z ]{0,20}PRIVATE KEY-----"),
    # HTTP and URLs.
    Shape("bearer ", rf"\b(?i:bearer) +({_NOT_A_WORD}[\w+/.~=-]{{6,}}|[\w+/.~=-]{{20,}})"),
    Shape("basic ", r"\bBasic +((?=[\w+/]{0,40}?(?:[\d+=]|[a-z][A-Z]{2}))[A-Za-z0-9+/]{8,}+={0,2})(?![\w-])"),
    Shape("@", r"""://[^\s:/@'"]{0,128}+:(?!\d{1,5}/|[${])([^\s'"]{1,256}?)@(?![^\s/@'"]{0,128}@)"""),
    Shape("@", r"""://([\w.~%-]{16,256}+)@"""),
    Shape("@", r"""\b(?:nats|tls)://([^\s:/@'"{$]{1,256}+)@"""),
    Shape("@tcp(", r"\w:([^\s:@]{1,128}+)@tcp\("),
    Shape("key=|code=|signature=|appid=", r"[?&](?i:key|code|signature|appid)=([\w%.~+/=-]{16,})"),
    Shape("hooks.slack.com", r"hooks\.slack\.com/(?:services|workflows|triggers)/([\w/-]{16,})"),
    Shape("/api/webhooks/", r"/api/webhooks/\d{1,30}/([\w-]{16,})"),
    # Sentences that repeat what they refused.
    Shape(
        "api key|token |secret ",
        r"""\b(?i:api key|(?<!page )token|secret)(?: provided| is| was)?:? ['"]?"""
        r"((?=[A-Za-z_-]{0,40}+\d)[\w+=-]{16,}+)",
    ),
    Shape("password ", r"""\b(?i:password) (?:is |was |(?=['"]))['"]?((?=[^\s\d]{0,40}+\d)[^\s'"]{6,}+)"""),
    # Programs whose flags do not say what they carry.
    Shape("curl", rf"""(?<![\w-])(?:-u|-U|--user|--proxy-user){_GAP}[^\s:'"]{{0,128}}+:{_ARGUMENT}"""),
    Shape("mysql|mariadb", rf"""\b(?:mysql|mariadb)[^\n]{{0,200}}?[ '"]-p['"]?{_ARGUMENT}"""),
    Shape("sshpass|login|mongo", rf"""\b(?:sshpass|login|mongo)[^\n]{{0,200}}?[ '"]-p{_GAP}{_ARGUMENT}"""),
    Shape("redis-cli", rf"""redis-cli[^\n]{{0,200}}?[ '"]-a{_GAP}{_ARGUMENT}"""),
    Shape("identified|password", r"\b(?:(?i:identified by|with password)|PASSWORD) '([^'\n]{1,256}+)'"),
    Shape("password", r"\blogin \S{1,128}+\s{1,16}password (\S++)"),  # .netrc
    Shape("</", r"(?i)<(?:password|secret|token|api_?key)>([^<]{1,4096}+)</"),
    Shape("auth", r"""(?:BasicAuth\(|\bauth ?= ?\()['"][^'"\n]{0,128}+['"], ?['"]([^'"\n]{1,256}+)['"]"""),
)

_BY_CLUE = [(clue, shape.pattern) for shape in SHAPES for clue in shape.clues.split("|")]


def find_shapes(text: str, lowered: str) -> Iterator[Span]:
    for pattern in {pattern for clue, pattern in _BY_CLUE if clue in lowered}:
        for match in compiled(pattern).finditer(text):
            yield match.span(match.lastindex or 0)
