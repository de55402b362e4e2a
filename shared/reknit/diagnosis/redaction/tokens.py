"""Keys and tokens that start with a prefix: those of known providers, and any with a long random tail."""

import re
from collections.abc import Iterator
from functools import lru_cache
from string import ascii_letters, digits

from reknit.diagnosis.redaction.shapes import Span
from reknit.diagnosis.regex import any_of, compiled, words

_PROVIDERS = any_of(r"""
    sk-(?:ant|proj|live|test|or|lf)-, [sr]k_(?:live|test|prod)_, whsec_, github_pat_, gh[pousr]_, GR1348941,
    gl(?:pat|rt|dt|ptt|ft|agent|imt|cbt|ffct|oas|soat)-, xox[a-z][-.], xapp-, AIza, ya29\., GOCSPX-, 1//0,
    shp(?:at|ss|ca|pa)_, lin_api_, sb_secret_, dckr_[po]at_, tskey-, sntry[suai]_, ops_eyJ,
    AGE-SECRET-KEY-1, dt0[cs]\d\d\., dp\.(?:pt|st|sa|ct)\., sha256~, bedrock-api-key-, HRKU-,
    duffel_(?:test|live)_, shippo_(?:test|live)_, FLW(?:SEC|PUB)K(?:_TEST)?-, pscale_(?:tkn|oauth|pw)_, PMAK-,
    NR(?:AK|II|JS)-, sm_[aps]at_, sq0(?:atp|csp)-, xkeysib-, fio-u-, s-s4t2(?:ud|af)-, dnkey-, CLOJARS_,
    ATATT3, eyJrIjoi, pat-(?:na|eu)\d-, tk-us-
""")
# Shorter prefixes also start ordinary names, so their tail must look random.
_SHORT = any_of(r"""
    hv[sbr]\., access-(?:sandbox|development|production)-, api_org_, gl(?:c|sa)_, [cs]?sk[-_],
    (?:hf|npm|gsk|r8|ntn|do[opr]_v1|sbp|lsv2|pcsk|fw|fo1|fm1[ar]|fm2|pnu|rdme|sgp|sq[upa]|tfp)_,
    (?:xai|pplx|tvly|nvapi|pypi|ico|pul|p8e|API|key|pubkey)-, SG\., [ps]at\., [ps]k\., sl\., t1\., v1\.0-,
    EAA[ACGM], EZ[AT]K, AKCp, cmVmd, ABSK, AQVN, ZXlK, YC(?=[\w-]{38}(?![\w-]))
""")
_WHOLE = any_of(r"""
    sk-(?=[\w-]{0,40}?(?:[\d_]|[a-z][A-Z]))[\w-]{16,}, (?:A[KSB]IA|ACCA|A3T[A-Z0-9])[A-Z0-9]{16},
    LTAI[A-Za-z0-9]{16,}, dapi[0-9a-f]{32}(?:-\d)?, SK[0-9a-fA-F]{32}, A3-[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5},
    pat[A-Za-z0-9]{14}\.[0-9a-f]{64}, [0-9a-f]{32}-us\d{1,2}, [A-Za-z0-9]{14}\.atlasv1\.[\w=-]{40,},
    [\w~.]{3}\dQ~[\w~.-]{31,34}, [A-Za-z0-9]{6}_[A-Za-z0-9]{29}_mmk, 4b1d(?=[a-z0-9]*+[A-Z])[A-Za-z0-9]{38},
    A{21}[A-Za-z0-9%]{60,}, s\.(?=[A-Za-z]*+\d)[A-Za-z0-9]{24},
    [MNO][A-Za-z0-9]{23,27}\.[\w-]{6}\.(?=[\w-]{0,38}?\d)[\w-]{27,}, [0-9a-f]{32}\.[A-Za-z0-9]{16},
    (?:sc|ext|scauth|authress)_\w{5,30}\.\w{4,6}\.acc[_-][\w-]{10,32}\.[\w+/=-]{30,}
""")
_START = r"(?:(?<![\w-])|(?<=\\[nt])|(?<=%3D)|(?<=%20))"
_TAIL = r"[\w+/=-]++(?:\.[\w+/=-]{6,}+)*+"
_TOKEN = (
    rf"(?a){_START}(?=[\w+/=.~%-]{{14}})(?:{_PROVIDERS}(?P<known>{_TAIL})|{_WHOLE}(?![\w-])"
    rf"|{_SHORT}(?=(?P<short>[\w+/=-]{{1,2048}}+(?:\.[\w+/=-]{{6,2048}}+){{0,4}}))|(?=(?P<any>[A-Za-z][A-Za-z0-9]{{1,15}}+[_-][\w-]{{20,}}+)))"
)
_RUN = re.compile(rb"[#.]*")
_UNBROKEN = 12  # letters, digits, hyphens and underscores that every token has in a row
# Marks those with `#`, and what else a token may hold with a dot.
_OUTLINE = bytes.maketrans(
    (ascii_letters + digits + "_-").encode() + b"+/=.~%#", b"#" * 64 + b"......" + b" "
)

_HEAD = r"(?:(?:[A-Z]?[a-z]{1,15}\d{0,3}|[A-Z]{2,15}\d{0,3}|[a-z\d]{1,3})[_-]{1,2}){1,4}"
_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_WORD = r"[A-Z]{0,14}+\d{0,8}+|[a-z]{0,16}+(?:[A-Z][a-z]{2,14}+){0,8}+\d{0,4}"

_KEYS = words("sk rk ak key apikey token tok secret pat auth")
_OFTEN_KEYS = _KEYS | words("api live test prod access")

# What is named after these is the id of a thing, or a hash.
_THINGS = words("""
    id uuid guid ref sha sha1 sha256 sha384 sha512 md5 hash digest checksum etag commit rev tree blob nonce
    req request resp response msg message call toolu srvtoolu mcptoolu tooluse chatcmpl cmpl gen rs ws ctc
    mcp run step thread asst conv chat file batch vs ft ftjob cntr container trace span event evt job task
    build cache tmp temp snapshot backup image img doc document page item order invoice user customer account
    org proj project team workspace session sess agent node worker pod pvc vol volume txn tx payment report
    record chunk part upload export output checkpoint model models dataset table index lock cs pi ch cus sub
    price pk next cursor ticket lesson artifact asset branch
""")


def find_tokens(text: str) -> Iterator[Span]:
    outline = text.encode("ascii", "replace").translate(_OUTLINE)  # searched far faster than by a pattern
    end = 0
    while (at := outline.find(b"#" * _UNBROKEN, end)) >= 0:
        start = max(at - _backwards(outline[max(at - 64, end) : at]) - 1, end)  # one more, for an escape
        end = at + len(_RUN.match(outline, at)[0])  # type: ignore[index]
        run = text[start:end]
        for first, last in _in_short_run(run) if len(run) <= 256 else _tokens(run):
            yield start + first, start + last


def _backwards(outline: bytes) -> int:
    return len(outline) - len(outline.rstrip(b"#."))


@lru_cache(maxsize=1024)
def _in_short_run(run: str) -> tuple[Span, ...]:
    return tuple(_tokens(run))


def _tokens(run: str) -> Iterator[Span]:
    done = 0
    for found in compiled(_TOKEN).finditer(run):
        if found.start() >= done and (end := _end(found)):
            done = end
            yield found.start(), end


def _end(found: re.Match[str]) -> int | None:
    """Return where the token ends, if it is one."""
    if found["known"]:
        return found.end() if len(found["known"]) >= 8 else None
    if found["short"]:
        return found.end("short") if len(found["short"]) >= 16 and not _is_words(found["short"]) else None
    if found["any"]:
        is_a_file = compiled(r"\.[a-z]{1,5}\b|/").match(found.string, found.end("any"))
        return found.end("any") if not is_a_file and _has_random_tail(found["any"]) else None
    return found.end()


def _is_words(tail: str) -> bool:
    """Return whether it reads like a name in a program or a path: short words and short numbers."""
    return all(compiled(_WORD).fullmatch(part) for part in compiled(r"[_./=-]").split(tail[:512]))


def _has_random_tail(token: str) -> bool:
    head = compiled(_HEAD).match(token)
    if not head or _is_words(tail := token[head.end() :]):
        return False
    labels = set(compiled(r"[_-]+").split(head[0].lower()))
    if compiled(_UUID).fullmatch(tail) or labels & _THINGS:
        return bool(labels & _KEYS) and "id" not in labels
    longest = max(compiled(r"[_-]").split(tail), key=len)
    if tail.islower() or tail.isupper():
        return len(longest) >= (24 if labels & _OFTEN_KEYS else 32) and not longest.isalpha()
    in_words = sum(map(len, compiled(r"[A-Z]?[a-z]{3,}").findall(tail)))
    is_long = len(tail) >= (20 if labels & _OFTEN_KEYS else 28)
    return is_long and len(longest) >= 10 and not longest.isdigit() and in_words < 0.8 * len(tail)
