"""Masking what a `raise` or `throw` line filled into its own words. Part of algorithm 1."""

from reknit.diagnosis.grouping.v1.masking import Masker, is_constant
from reknit.diagnosis.regex import compiled

_STATEMENT = r"""\b(?:(?:raise|throw)\b[\w. ]{0,80}+\(?|assert\b.{0,200}, )(?=f?["'`])"""
_LITERAL = r"""(f?)(["'`])((?:\\.|(?!\2).){0,400}+)\2"""
_OPERAND = r" ?\+ ?(?:" + _LITERAL + r"""|((?:[\w.]|\([^()]{0,80}+\)|\[[^\]]{0,80}+\]){1,80}+))"""
_FIELD = r"\$?\{([^{}]{0,100})\}"
_PERCENT = r"%(?:\(\w{1,40}\))?[\d.]{0,5}[sdrf]"

# A field whose name says that it carries the cause, not the data.
_CAUSE_FIELD = (
    r"(?i)(?<![a-z])(?:e|ex|exc|err|errors?|exception|(?:return|status|exit|error)_?code|status(?:text)?|"
    r"stderr|reason|msg|message|detail|body|missing|field|var|column|(?:r|res|resp|response)\W\w+)(?![a-z])"
)


def without_fields(message: str, source: str, masker: Masker) -> str:
    first, *rest = compiled(_FIELD).split(_template(source))
    if not rest or not message.startswith(first):
        return message
    pieces, at = [first], len(first)
    for number, (field, fixed) in enumerate(zip(rest[::2], rest[1::2], strict=True), 1):
        end = message.find(fixed, at) if fixed or 2 * number < len(rest) else len(message)
        if end < 0:
            return message
        pieces += [_filled(pieces[-1], field, message[at:end], masker), fixed]
        at = end + len(fixed)
    return "".join(pieces)


def _template(source: str) -> str:
    """Return the statement's message in the form of an f-string, however it was put together."""
    statement = compiled(_STATEMENT).search(source)
    if not statement or not (literal := compiled(_LITERAL).match(source, statement.end())):
        return ""
    template, rest = literal[3], source[literal.end() :]
    if arguments := compiled(r" ?% ?\(?(.*)|\.format\((.*)").match(rest):
        names = iter(arguments[arguments.lastindex or 0].split(","))
        slot = _PERCENT if arguments.lastindex == 1 else _FIELD
        return compiled(slot).sub(lambda _: f"{{{next(names, '')[:100]}}}", template)
    while operand := compiled(_OPERAND).match(rest):
        template += f"{{{operand[4]}}}" if operand[4] else operand[3]
        rest = rest[operand.end() :]
    return template


def _filled(lead: str, field: str, value: str, masker: Masker) -> str:
    is_refused = compiled(r"(?i)(?:unknown|invalid|unsupported) \w+:? \W?$").search(lead)
    is_cause = compiled(_CAUSE_FIELD).search(field) and (value.isdigit() or not is_refused)
    is_status = compiled(r"(?i)(?:http|status|code)\W{0,2}$").search(lead) and value.isdigit()
    if is_status or (is_cause and value.isdigit() and len(value) <= 3):
        return f"(status {value})" if len(value) == 3 else f"(exit status {value})"
    return value if is_cause or is_constant(value) else masker.hide(value)
