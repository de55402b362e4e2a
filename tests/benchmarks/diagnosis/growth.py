"""How the time grows with input that is built to make regular expressions backtrack.

Four times the text takes four times as long if the work is linear, and sixteen times if it is quadratic.
"""

import time

from reknit.diagnosis import Redactor, diagnose, fingerprint, with_stand_ins

PIECES = [
    *"a 1 ' \" a. a/ a- a= a@ a_ aB ( [ ` \\ :// ://a: sk- eyJ token= token=' token=[\"".split(),  # noqa: SIM905
    *(" ", "\n", "a\n", "'a' ", "password: ", "--token ", "Bearer ", "mysql ", "Command '", "HTTP 500 "),
    *(
        "Error: x\n",
        "    at a (",
        '  File "a", line 1, in a\n',
        "-----BEGIN PRIVATE KEY-----",
        "cannot connect ",
    ),
    *(
        "1 ",
        "1-",
        "+4",
        "4111 ",
        "DE12",
        "a@a.",
        "a@a.aa ",
        "aa_",
        "sk_a/",
        "aB1",
        "hf_-",
        "phone: 1",
        "iban 1",
    ),
    *(
        "password a ",
        "password is",
        "token a1",
        "password\n  ",
        "input_value={",
        "「",
        "«",
        "“",
        "あ'",
        "あ1",
    ),
    *("litellm.APIError: ", "circuit ", "session ", "retry in 1s", "Limit 1,", '{"a": "\\n', "\\n'"),
    *("Traceback (most recent call last):\n", "╭─ Traceback (most recent call last) ─╮\n│ a │\n"),
]
FUNCTIONS = {
    "diagnose": lambda text: diagnose("", text, text),
    "fingerprint": lambda text: fingerprint("skill", "", text, text),
    "redact": lambda text: with_stand_ins(Redactor().text(text)),
}


def slowest(name, size):
    seconds = []
    for piece in PIECES:
        text = piece * (size // len(piece))
        started = time.process_time()
        FUNCTIONS[name](f"{name} {size}\n{text}")  # never the same text twice, which a cache would answer
        seconds.append(time.process_time() - started)
    return max(seconds)


if __name__ == "__main__":
    for name in FUNCTIONS:
        _, small, large = (slowest(name, size) for size in (100, 6 * 1024, 24 * 1024))
        print(f"{name:<12} 6 KiB {small * 1e3:4.0f} ms  24 KiB {large * 1e3:4.0f} ms  x{large / small:.1f}")
