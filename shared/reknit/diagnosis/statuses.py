"""Finding an HTTP status in a message. A number counts only where the words around it make it one."""

import re

from reknit.diagnosis.regex import any_of, compiled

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


def statuses(text: str) -> list[re.Match[str]]:
    """Each match's `lastindex` is the group that holds the number."""
    return list(compiled(_STATUS).finditer(text))
