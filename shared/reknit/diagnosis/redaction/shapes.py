"""Secrets that their own shape gives away, whatever they are called."""

from collections.abc import Iterator
from typing import NamedTuple

from reknit.diagnosis.regex import compiled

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

# A value that is no ordinary word: it mixes letters with digits or signs, or has capitals inside.
_ODD = r"(?=[^\s'\"`]{0,40}?(?:[A-Za-z][\d!#%&*@^+]|[\d!#%&*@^+][A-Za-z]|[a-z][A-Z]\w{0,9}[A-Z]|\d{6}))"
_NO_VALUE = r"[$<{\[(/~-]|[\w.]{1,60}[(=\[]|\w{1,9}://|[\w.+-]{1,64}@[\w-]{1,64}\.[a-z]{2}|\d{4}-\d\d-\d\d"
_SAID = rf"['\"`*]{{0,2}}+(?!{_NO_VALUE}){_ODD}"
_IS = (
    r"(?:(?: [\w.'@/-]{1,40}){0,5}? (?:is|was|to|be)(?: now| still)?:? "
    r"| (?:for|of|on|provided)(?: [\w.'@/-]{1,40}){0,4}: | [-\u2013] |\*{0,2}:\*{0,2} )"
)
_PASSWORD = r"\b(?i:pass(?:word|phrase|code|wd)|pw)"
_KEY = (
    r"\b(?i:(?:api|access|secret|private|licen[sc]e|auth|encryption)[ _-]?key"
    r"|(?<!page )(?<!unexpected )token|secret)"
)
_ELSEWHERE = (
    "(?i:密码|密碼|口令|密钥|金鑰|令牌|パスワード|トークン|비밀번호|пароль|токен"
    "|passwort|kennwort|contraseña|senha|mot de passe|wachtwoord|hasło|lösenord)"
)
_IS_ELSEWHERE = r"(?:[ :=\uff1a*是为為はが는은「'\"]|ist |est |es |é |is |lautet ){1,6}+"
_UP_TO_PUNCTUATION = r"""[^\s'"`|]*[^\s'"`|.,;:)*]"""
_FAULTY = r"\w+(?:ed|ing|ly|ble|ect|lid)\b|broken|secure|secret|strong|simple|longer|shorter|unknown"

SHAPES = (
    Shape(":aa", r"(?<!\d)\d{8,12}:AA[\w-]{30,}"),  # a Telegram bot
    Shape("suaa|suab|suac|suad", r"\bS[UAO][A-Z2-7]{56}\b"),  # a NATS seed
    Shape("eyj", rf"{_START}eyJ[\w-]{{8,}}+\.[\w-]{{4,}}+\.[\w.-]*+"),  # a JWT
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
    Shape("webhook.office.com", r"webhook\.office\.com/webhookb2/([\w@/-]{16,})"),
    Shape("_session=", r"_session=(\w{24,})"),
    Shape(
        "header value|in header",
        r"(?i:(?:illegal|invalid) header value|in header(?: value)?):? b?['\"]((?:\\.|[^'\"\\\n]){6,}+)",
    ),
    Shape("header value", r'"([^"\n]{6,4096}+)\n?" is (?:an invalid|not a legal HTTP) header value'),
    # pydantic shortens what it was given, which can cut a secret off from its name.
    Shape("input_value=", r"input_value=[{\[(\w][^\n]{0,40}?\.\.\.([^\n]{1,40}?)[}\])]?, input_type="),
    # Sentences, which tell a secret or repeat one that was refused.
    Shape(
        "password |phrase |passcode |passwd |pw ",
        rf"{_PASSWORD}(?:{_IS}{_SAID}(?=\S{{6}})| {_SAID}(?=\S{{8}}))({_UP_TO_PUNCTUATION})",
    ),
    Shape(
        "as the pass|as my pass|as your pass|as a pass|as pass",
        rf"(?<!\S){_SAID}([^\s'\"`]{{6,128}}+)['\"`]? as (?:the |my |your |a )?{_PASSWORD}",
    ),
    Shape("password |phrase |passcode ", rf"{_PASSWORD}{_IS}(?:['\"`])([^'\"`\n]{{4,128}}+)['\"`]"),
    Shape(
        "password |phrase |passcode ",
        rf"(?m)\b(?i:my|our)(?: \w{{1,20}})? {_PASSWORD} is (?!{_FAULTY})([a-z]{{6,40}})[.!]?$",
    ),
    Shape(
        "key |key:|key*|token |secret ",
        rf"{_KEY}(?:{_IS}| ){_SAID}(?=[\w+/=.~-]{{12}})(?=\D{{0,40}}\d)([\w+/=.~-]*[\w=])",
    ),
    Shape("pin |pin:", r"\b(?:PIN|(?i:pin (?:code|number)|my pin))(?: is|:| =) ?(\d{4,8})\b"),
    # In the text that clues are sought in, `?` stands for all but ASCII.
    Shape("??|?a|?o|?s|wort|senha|de passe|woord", rf"{_ELSEWHERE}{_IS_ELSEWHERE}{_ODD}([!-~]{{6,}})"),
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
    Shape("<add ", r'(?i)<add key="\w{0,20}password" value="([^"]{1,256}+)"'),
    Shape("</", r"(?i)<(?:password|secret|token|api_?key)>([^<]{1,4096}+)</"),
    Shape("auth", r"""(?:BasicAuth\(|\bauth ?= ?\()['"][^'"\n]{0,128}+['"], ?['"]([^'"\n]{1,256}+)['"]"""),
)

_BY_CLUE = [(clue, shape.pattern) for shape in SHAPES for clue in shape.clues.split("|")]
_BY_CLUE.append(("|", r"(?<!\d)\d{15,16}\|[\w-]{27,}"))  # a Facebook app, whose clue is the separator


def find_shapes(text: str, lowered: str) -> Iterator[Span]:
    for pattern in {pattern for clue, pattern in _BY_CLUE if clue in lowered}:
        for match in compiled(pattern).finditer(text):
            yield match.span(match.lastindex or 0)
