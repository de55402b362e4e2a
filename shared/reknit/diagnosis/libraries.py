"""Telling a skill's own frames from those of libraries and runtimes. Part of algorithm 1."""

from reknit.diagnosis.patterns import any_of, compiled
from reknit.diagnosis.traces import Frame

_LIBRARY = any_of(r"""
    /(?:site|dist)-packages/, /node_modules/, (?i:/lib(?:64)?/(?:python|pypy)[\d.]*/),
    (?i:/python[\d.]*/lib/), ^<(?!stdin|string), ^node:, ^internal/, ^native$, ^index \d, /\.cargo/,
    ^/rustc/, /pkg/mod/, /go[\d.-]*/src/, /lib/ruby/, /gems/, \.(?:pyx|pxi|pxd)$
""")
_JVM_LIBRARY = (
    r"(?:java|javax|jdk|sun|com\.sun|kotlin|scala|okhttp3|org\.apache|com\.(?:google|fasterxml))[./]"
)


def is_library(frame: Frame) -> bool:
    in_jvm = frame.file.endswith((".java", ".kt", ".scala", "Native Method", "Unknown Source"))
    path = frame.file.replace("\\", "/")
    return bool(compiled(_JVM_LIBRARY).match(frame.function) if in_jvm else compiled(_LIBRARY).search(path))
