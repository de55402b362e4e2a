"""Advice for each kind of error. It never repeats the error's own text."""

from reknit.diagnosis.kinds import Kind

_BY_KIND: dict[Kind, str] = {
    "rate_limit": "Slow down: wait as long as the service asks, and send fewer or smaller requests.",
    "network": "The connection failed. Retry with backoff; if it lasts, check the address and the network.",
    "timeout": "Do less in one step, or allow more time.",
    "unavailable": "The service was down or overloaded. Retry with backoff, or use another provider.",
    "resource": "Memory, disk or a quota ran out. Free some, or work in smaller pieces.",
    "contention": "Something else held the lock or changed the data first. Read again and retry.",
    "killed": "The process was ended from outside. Check its memory and time limits, then run it again.",
    "auth": "The credentials were refused. Check that they are set, current and meant for this service.",
    "billing": "The account has no credit left, or a payment is due. Add credit, or change the plan or key.",
    "permission": "Access was denied. Use a location or operation that is allowed, or ask for the right.",
    "missing_dependency": "Install the missing module or program, or correct its name, and declare it.",
    "not_found": "Check that the file, record or route exists before using it, and handle its absence.",
    "bad_input": "Validate the input's shape and values first, and convert or refuse what does not fit.",
    "configuration": "A setting is missing or wrong. Correct it, and check settings at start-up.",
    "logic": "Reproduce it with the failing input and correct the assumption at the innermost frame.",
    "unknown": "Reproduce it with the failing input and follow the error to its cause.",
}

_BY_TYPE = {
    "KeyError": "A key is missing. Compare the failing input with the shape that the code expects, "
    "and handle the case in which the key is absent or has moved.",
    "IndexError": "A sequence is shorter than the code assumes. Handle the empty and short cases.",
    "AttributeError": "A value is not of the expected type, often None. Find where it came from.",
    "TypeError": "A value has the wrong type, or a call the wrong arguments. Check both ends of the call.",
    "ZeroDivisionError": "A divisor can be zero. Decide what the result should be in that case.",
    "JSONDecodeError": "The text is not JSON. Check the status and content type before parsing it.",
    "UnicodeDecodeError": "The bytes are not in the assumed encoding. Name the right one.",
    "RecursionError": "The recursion does not end. Check its base case, and the data for cycles.",
    "AssertionError": "An invariant does not hold. Find what broke it; do not remove the assertion.",
}


def advise(kind: Kind, error_type: str = "") -> str:
    if kind in ("logic", "bad_input", "unknown"):
        return _BY_TYPE.get(error_type.rpartition(".")[2], _BY_KIND[kind])
    return _BY_KIND[kind]
