"""What the codes of protocols, systems and programs mean."""

import re
from typing import NamedTuple

from reknit.diagnosis.kinds import Kind, KindMatch, table
from reknit.diagnosis.regex import any_of, compiled

_HTTP = table(
    rate_limit="420 429",
    timeout="408 504 522 524",
    contention="423",
    resource="507",
    unavailable="425 499",
    auth="401 407 511",
    billing="402",
    permission="403 451",
    not_found="404 410",
    logic="405 501 505 508",
    configuration="525 526",
)
_REPLIES = table(unavailable="4", bad_input="5", auth="530 534 535")
_CURL = table(
    network="5 6 7 16 18 52 55 56 92",
    timeout="28",
    configuration="1 2 3 47 58 60 77",
    auth="67",
    not_found="37",
)
# A signal is negative when Python reports it, and above 128 when a shell does.
_ENDED = table(killed="-1 -2 -9 -15 130 137 143", timeout="124", resource="-24 152")
_EXITS = table(
    missing_dependency="127",
    permission="77 126",
    unavailable="69 75",
    bad_input="64 65",
    configuration="78",
    logic="-4 -6 -8 -11 132 134 136 139",
)
_STATED_EXIT = (
    r"(?i)\b(?:exit(?:ed)?(?: with)?(?: exit)?(?: status| code)?|return ?code)[ :=]{1,2}(-?\d{1,3})\b"
)
_AMOUNT = any_of("ms, bytes, rows, items, tokens, records, results, chars, characters, is, must, exceeds")
_CODE = rf"([45]\d\d)(?![\w/%-]|[.,:]\d| ?{_AMOUNT}\b)"
_LEAD = any_of(r"""
    http(?:/[\d.]{1,3})?(?: ?error| status| code)?, status(?:[ _]?code)?, (?:error|response|http)[ _]?code,
    (?<!exit )(?<!zip )(?<!area )code, response, (?:responded|replied|answered)(?: with)?(?: an?)?,
    returned(?: an?| error| http)?, (?:client|server) error, \w{0,40}(?:error|exception), api,
    failed(?: with)?, (?:got|received)(?= \d\d\d from), rejected websocket connection, an error occurred,
    expected (?:status |http )?20\d\W{1,2}(?:but )?(?:got|received)
""")
REASONS = any_of(r"""
    (?:client|server) error, bad request, unauthori[sz]ed, payment required, forbidden, method not allowed,
    not acceptable, request time-?out, conflict, gone, (?:payload|content|request entity) too large,
    unsupported media, unprocessable, locked, too many requests, internal server error, not implemented,
    bad gateway, service (?:temporarily )?unavailable, gateway time-?out, overloaded, (?-i:Not Found)
""")
_STATUS = (
    rf"""(?im)\b{_LEAD}['"]?[ :=(\[]{{1,4}}['"]?{_CODE}"""
    rf"""|(?<![\w/.#=-])(?<!line ){_CODE}[ :,('"-]{{1,4}}{REASONS}\b"""
    rf"""|^[(\[]?{_CODE}(?:$|[)\]:,]| (?-i:[A-Z{{]))"""
    rf"""|\b(?:{REASONS}|not found) \({_CODE}\)|\bE{_CODE}"""
)


class Scheme(NamedTuple):
    """A family of error codes. The pattern's group is the code, and `23*` covers all that start with 23."""

    name: str
    pattern: str
    kinds: dict[str, Kind]


_SCHEMES = (
    Scheme(
        "errno",
        r"\b(E[A-Z_]{3,14})\b",
        table(
            network="""ECONNREFUSED ECONNRESET ECONNABORTED EHOSTUNREACH EHOSTDOWN ENETUNREACH ENETDOWN
                ENETRESET EPIPE ENOTFOUND EAI_AGAIN EADDRNOTAVAIL ESTALE""",
            timeout="ETIMEDOUT ESOCKETTIMEDOUT ETIMEOUT",
            resource="ENOSPC ENOMEM EMFILE ENFILE EDQUOT",
            contention="EAGAIN EWOULDBLOCK EBUSY ETXTBSY EDEADLK EADDRINUSE ELOCKED",
            permission="EACCES EPERM EROFS",
            not_found="ENOENT",
            bad_input="EINVAL EISDIR ENOTDIR EEXIST ENAMETOOLONG ENOTEMPTY ELOOP",
        ),
    ),
    Scheme(  # only numbers that mean the same on Linux and macOS, or nothing on one of them
        "errno",
        r"(?i)\b(?:errno|os error|winerror)[ :=]{1,2}(-?\d{1,5})\b",
        table(
            network="-2 -3 -5 101 104 111 113 10051 10053 10054 10061 10065 11001",
            timeout="110 10060",
            resource="12 23 24 28 122",
            permission="13 30",
            not_found="2",
        ),
    ),
    Scheme(
        "SQLSTATE",
        r"(?i:sqlstate|pgcode)[ :=\[(]{1,3}([0-9A-Z]{5})\b|\bcode=(\d[0-9A-Z]{4})\b|ERROR \d+ \((\w{5})\)",
        table(
            network="08*",
            contention="40* 55P03 55006",
            resource="53*",
            timeout="57014 HYT00",
            unavailable="57P01 57P02 57P03",
            auth="28*",
            permission="42501",
            bad_input="22* 23*",
            not_found="3D* 3F*",
            logic="42* 0A* 25*",
        ),
    ),
    Scheme(
        "MySQL error",
        r"^\(([12]\d{3}), |\bERROR ([12]\d{3}) \(",
        table(
            network="2002 2003 2006 2013",
            contention="1205 1213",
            resource="1040 1114 1203",
            auth="1044 1045",
            logic="1054 1064 1146",
        ),
    ),
    Scheme("curl error", r"\bcurl: \((\d{1,2})\)|; curl (\d{1,2})\b", _CURL),
    Scheme("JSON-RPC error", r"(-32[67]0\d)\b", table(bad_input="-32700 -32600 -32602", not_found="-32601")),
    Scheme(
        "gRPC status",
        r"(?:StatusCode\.|\bcode = |\b\d{1,2} |Exception: |\bstatus[:=] ?)([A-Z][A-Za-z_]{6,19})\b",
        table(
            unavailable="UNAVAILABLE Unavailable",
            timeout="DEADLINE_EXCEEDED DeadlineExceeded",
            contention="ABORTED Aborted",
            auth="UNAUTHENTICATED Unauthenticated",
            permission="PERMISSION_DENIED PermissionDenied",
            not_found="NOT_FOUND NotFound",
            bad_input="INVALID_ARGUMENT InvalidArgument FAILED_PRECONDITION FailedPrecondition OUT_OF_RANGE",
            logic="UNIMPLEMENTED Unimplemented",
        ),
    ),
)


def by_code(text: str) -> KindMatch | None:
    for scheme in _SCHEMES:
        for match in compiled(scheme.pattern).finditer(text):
            code = match[match.lastindex or 0]
            if kind := scheme.kinds.get(code) or scheme.kinds.get(f"{code[:2]}*"):
                return KindMatch(kind, f"{scheme.name} {code}")
    return None


def by_status(text: str) -> KindMatch | None:
    """Classify by the last HTTP status: a gateway states its own, and then the one that it was given."""
    if not (found := statuses(text)):
        return None
    code = found[-1][found[-1].lastindex or 0]
    kind = _HTTP.get(code) or ("bad_input" if code < "500" else "unavailable" if code < "530" else None)
    return KindMatch(kind, f"HTTP status {code}") if kind else None


def by_reply(error_name: str, text: str) -> KindMatch | None:
    """Classify by a mail or FTP reply code, where 4xx is transient and 5xx is not."""
    speaks_them = compiled(r"(?i)smtp|\bftp|^error_(?:temp|perm)|\b[45]\d\d\W{1,4}[45]\.\d\.\d")
    reply = compiled(r"(?<![\w.:])(?<!port )(4[25]\d|5[0235]\d)(?![\w.])").search(text)
    if not reply or not speaks_them.search(f"{error_name} {text}") or "http" in text.lower():
        return None
    return KindMatch(_REPLIES.get(reply[1]) or _REPLIES[reply[1][0]], f"mail or FTP reply {reply[1]}")


def stated_exit(message: str) -> int | None:
    return int(found[1]) if (found := compiled(_STATED_EXIT).search(message)) else None


def by_ending(exit_code: int | None) -> KindMatch | None:
    """Classify a process that was ended from outside, whatever it had printed by then."""
    return _by_exit(exit_code, _ENDED)


def by_exit(exit_code: int | None, message: str) -> KindMatch | None:
    ran_curl = compiled(r"Command (?:'\[?'?|failed: )curl\b").search(message)
    return _by_exit(exit_code, _CURL if ran_curl else _ENDED | _EXITS)


def _by_exit(exit_code: int | None, kinds: dict[str, Kind]) -> KindMatch | None:
    kind = kinds.get(str(exit_code))
    return KindMatch(kind, f"exit code {exit_code}") if kind else None


def statuses(text: str) -> list[re.Match[str]]:
    """Find the HTTP statuses in a text. Each match's `lastindex` is the group that holds the number."""
    return list(compiled(_STATUS).finditer(text))
