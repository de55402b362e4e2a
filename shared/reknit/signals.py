"""Hearing corrections, approvals and rejections in what a person says, with no model. English only.

A message is read a sentence at a time, and only a sentence's opening words can make it a rule:
"never log tokens" is one, "I never got the mail" is not. What may be meant for this one task, has a
verb that is not listed here, is said with a hedge, or may be somebody else's text, is MEDIUM, so that
a person is asked first.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from reknit.model.outcomes import FeedbackKind

Confidence = Literal["HIGH", "MEDIUM", "LOW"]

_LONGEST = 8000  # characters that are read; the rest of so long a message is pasted material


class Signal(NamedTuple):
    kind: FeedbackKind
    confidence: Confidence
    text: str  # the sentence that says so


def _any(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(f"(?:{phrase})" for phrase in phrases), re.IGNORECASE)


_PASTED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_PARAGRAPH_END = re.compile(r"(?<![:\s])[ \t]*+\n[ \t]*+\n")
_EXCEPTION = (
    r"(?i:\(?(?:unless|except|(?:but )?only (?:if|when)|apart from|other than|the (?:only )?exception)\b)"
)
_SENTENCE_END = re.compile(rf"(?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|\n)\s*+(?!{_EXCEPTION})")

_COMMANDS = """
accept access add address allow alter answer apologi[sz]e append apply approve archive ask assume attach
avoid back batch begin book build buy bypass cache call cancel capitali[sz]e catch cc change charge check
choose cite clean clear click close comment commit compare compress confirm connect contact convert copy
create declare default define delete deploy describe disable disclose discuss display do document
double-check download drop echo edit email enable encode encrypt end ensure escalate escape eval execute
explain export expose fetch filter finish fix flag follow force force-push format forward give grant greet
guess handle hard-?code hide ignore import include indent inform install invent keep kill label leak leave
let limit link lint list load lock log look mail make mark mention merge message mix mock modify move mutate
name notify offer omit open order overwrite paginate parse pass paste pay pin post prefer prefix print
promise provide publish pull push put query quote raise read rebase redact refactor refer refund reject
release rely remove rename replace reply report request require reset respond restart retry return reuse
reveal review rewrite round run saniti[sz]e save say schedule search select send set share ship show sign
skip sort specify spell split squash start state stick store submit suggest summari[sz]e swallow switch sync
tag take tell test throw touch translate treat trust turn update upgrade upload use validate verify wait
warn work wrap write
"""
_VERB = f"(?:{'|'.join(_COMMANDS.split())})"
_NO = r"(?:(?:no|nope|wrong|not quite|that's (?:wrong|not right))\b\s*[,.:;!\u2013\u2014-]+\s*)+"
_FILLER = re.compile(
    r"(?:(?:please|pls|and|but|also|oh|ok(?:ay)?|hey|just|actually|again|remember|note|important|btw|"
    r"seriously|thanks|one more thing|reminder|rule)\b[\s,:!-]*|[-*]\s+)*",
    re.IGNORECASE,
)
_REFUSAL = re.compile(_NO, re.IGNORECASE)

# Set phrases that open like a rule and are none.
_IDIOM = _any(
    r"never ?mind\b",
    r"never (?:been|seen|heard|had|got|gotten|thought|knew|saw|was|would|again\W*$|too|before|in |a |say )",
    r"always (?:a |an |the |been|was|happy|glad|good|great|nice|fun|welcome|here|appreciated?|wanted)",
    r"(?:never|always) \w+(?<!e)ed\b(?<!embed)",
    r"(?:never|always) \w+(?<![sua])s\b",
    r"(?:never|always) (?:on|at|so|gonna|felt|said|did|done|made|met|told|took|went|came|found|meant)\b",
    r"(?:never|always) (?-i:[A-Z][a-z])",  # a title
    r"(?:stop|quit) (?:every|any|no|some)thing\b",
    r"(?:never|always) \w+ing\b(?<!ring)",
    r"(?:don't|do not) (?:worry|mind|know|think|care|see|understand|get |remember|have|bother|hesitate|"
    r"sweat|apologi[sz]e|mention it|be sorry|recall|feel|stress|panic|want to|need|really|quite)",
)
_LASTING = _any(
    r"\b(?:from now on|from here on|going forward|in (?:the )?future|next time|every time|henceforth)\b",
    r"^(?:whenever (?!you're|you are|you can|you like|you get a)|as a rule\b)",
)
_OWN_LIST = _any(
    _LASTING.pattern, r"^\W*(?:\w+ ){0,3}(?:rules|corrections|feedback|things|notes|reminders):$"
)
_THIS_ONCE = _any(
    r"\b(?:for now|this time|this once|yet|today|tonight|right now|for the moment|for this (?:one|task))\b"
)
_HEDGE = _any(
    r"\b(?:maybe|perhaps|probably|might|i think|i guess|i wonder|not sure|ideally|if possible)\b",
    r"\b(?:much|to be honest|myself)\W*$",
)
_CONDITION = re.compile(
    r"(?:when|whenever|if|for|in|on|with|before|after|every time you|as a rule)\b[^,]{0,80}, +", re.IGNORECASE
)
_GENERAL = _any(r"do it (?:this way|like this)\b", r"(?:use|write) (?!the )\D+ (?:for|in|when) \D+$")
_CONTRAST = _any(r"\b(?:instead|rather than)\b", r"(?:,|\band|\bbut) (?:not|never)\b")

_RULE = _any(
    rf"(?:never|always),? (?:ever |always |\w+ly )?(?:{_VERB}|be|forget to)\b.*\w",
    r"(?:don't|do not) ever \w+",
    r"(?:stop|quit) \w+ing \S",
    r"(?:you|we) (?:should|must|need to|have to) (?:never|always) \w+",
    r"you (?:must not|mustn't|are not allowed to) \w+",
    r"i(?:'ve| have)? (?:already )?(?:told you|asked you) (?:\w+ ){0,2}(?:not |never )?to \w+",
    r"(?:make sure|be sure) (?:to|you) (?:always|never) \w+",
    r"under no circumstances\b",
)
_ORDER = _any(rf"{_VERB} (?!of )\S", r"(?:don't|do not) \w+", r"(?:you|we) (?:should|must|need to|use)\b")
_WISH = _any(
    r"(?:don't|do not|avoid|never|always) \w+ \S",
    r"i(?:'d| would)? (?:much |really |usually |generally )?(?:prefer|rather)\b",
    r"i (?:don't|do not) (?:like|want) (?:it when|you)\b",
    r"\w+(?: \w+){0,2} (?:should|must) (?:always|never) \w+",
    r"you (?:should(?! see| get)(?:n't| not)?(?: have)?|forgot to|keep \w+ing|were supposed to)\b",
    r"we (?:never|always|don't|do not|only) (?:use|commit|push|deploy|allow|write|merge|put|run)\b",
    r"(?:it|that|this) should (?:be|have been)\b.*\bnot\b",
)
_REJECTION = _any(
    r"^(?:wrong|incorrect|rejected|unacceptable|useless|not (?:right|correct|good enough|acceptable))"
    r"(?:\W*$|[,:;]| (?:answer|file|result|again)\b)",
    r"\b(?:that|this|it|(?:the|your) (?:answer|result|output|fix|report|summary|code))(?:'s| is| was| looks) "
    r"(?:(?:all|just|still|completely|totally|plain|simply) )?"
    r"(?:wrong|incorrect|broken|useless|unacceptable|no good|"
    r"not (?:right|correct|it|good enough|acceptable))\b",
    r"(?:\bnot|n't) (?:at all )?what i (?:asked|wanted|meant|need)",
    r"^(?:that|this|it|your \w+) (?:still )?(?:doesn't|does not|didn't|did not) (?:work|fix|help)\b",
    r"^(?:redo (?:it|this|that)|do (?:it|this|that) (?:again|over)|start over|try again\W*$|i reject\b)",
    r"^(?:you (?:broke|got (?:it|that|this) wrong|misunderstood)|still (?:wrong|broken|failing))\b",
)
_APPROVAL = _any(
    r"^(?:(?:yes|yep|yeah|great|wow)\W+)?(?:perfect|exactly(?: right)?|excellent|brilliant|spot on|lgtm|"
    r"well done|nailed it|love (?:it|this|that)|(?:great|good|nice) (?:job|work)|looks (?:great|good))"
    r"(?:\W*$|\s*[,:;\u2013\u2014-])",
    r"^(?:yes\W+)?(?:that|this)(?:'s| is| was) (?:perfect|exactly (?:right|it|how)|(?:exactly |just )?what i "
    r"(?:wanted|needed|asked|meant))",
    r"^(?:keep doing|you nailed it|works perfectly|(?:that|it|this) work(?:s|ed) perfectly)\b",
)


def detect(text: str) -> list[Signal]:
    """Every signal in a message, in the order in which it was said."""
    said = text[:_LONGEST].replace("\u2019", "'").replace("\r\n", "\n")
    signals = []
    refused = False  # whether the sentence before said no, as in "No. Use tabs."
    for passage in _PASTED.split(said):
        lead = ""  # a line such as "Translate this:", after which the words may not be the speaker's
        for sentence in sentences(passage):
            heard = [] if sentence.endswith("?") else _signals_in(sentence, refused)
            signals += [_doubted(signal, lead) for signal in heard]
            refused = bool(_REFUSAL.fullmatch(sentence) or _REJECTION.search(sentence))
            if not (lead or heard or refused) and _introduces(sentence):
                lead = sentence
    return signals


def sentences(text: str) -> Iterator[str]:
    """Each with the exception that follows it, and a correction with the list that it introduces."""
    for paragraph in _PARAGRAPH_END.split(text):
        rest = paragraph.strip()
        while rest:
            sentence, *later = map(str.strip, _SENTENCE_END.split(rest, maxsplit=1))
            if sentence.endswith(":") and any(it.kind == "correction" for it in _signals_in(sentence, False)):
                sentence, later = rest, []
            yield sentence
            rest = "".join(later)


def kind_of(text: str) -> FeedbackKind | None:
    """What a message is above all. One that rejects the work and says how to do it is a rejection."""
    kinds = {signal.kind for signal in detect(text)}
    by_weight: tuple[FeedbackKind, ...] = ("rejection", "correction", "approval")
    return next((kind for kind in by_weight if kind in kinds), None)


def _introduces(sentence: str) -> bool:
    return _after(_FILLER, sentence).endswith(":") and not _OWN_LIST.search(sentence)


def _doubted(signal: Signal, lead: str) -> Signal:
    """It keeps its lead-in, for the person who is asked."""
    if lead and signal.confidence == "HIGH":
        return Signal(signal.kind, "MEDIUM", f"{lead}\n{signal.text}")
    return signal


def _signals_in(sentence: str, refused: bool) -> list[Signal]:
    opening = _after(_FILLER, sentence)
    body = _after(_FILLER, _after(_REFUSAL, opening))
    refused = refused or bool(_REFUSAL.match(opening))
    signals = []
    if _REJECTION.search(opening) or _REJECTION.search(body):
        signals.append(Signal("rejection", "MEDIUM", sentence))
    if confidence := _as_correction(body, refused):
        opened = body if body == sentence else body[0].upper() + body[1:]  # its lead-in was cut
        signals.append(Signal("correction", confidence, opened))
    elif not signals and _APPROVAL.search(body):
        signals.append(Signal("approval", "MEDIUM", sentence))
    return signals


def _as_correction(body: str, refused: bool) -> Confidence | None:
    lasting = _LASTING.search(body)
    core = _after(_FILLER, body[lasting.end() :].lstrip(" ,:")) if lasting and not lasting.start() else body
    if not _RULE.match(core) and (condition := _CONDITION.match(body)):
        core = _after(_FILLER, body[condition.end() :])
    if _IDIOM.match(core):
        return None
    is_order = bool(_ORDER.match(core))
    contrasts = is_order and bool(_CONTRAST.search(core))
    overrules = refused and is_order and (contrasts or bool(_GENERAL.match(core)))
    if _RULE.match(core) or (is_order and lasting) or overrules:
        sure = not (_HEDGE.search(body) or body.endswith(":"))  # what it introduces was pasted
    elif contrasts or (refused and is_order) or _WISH.match(core):
        sure = False
    else:
        return None
    return "LOW" if _THIS_ONCE.search(body) else "HIGH" if sure else "MEDIUM"


def _after(opening: re.Pattern[str], text: str) -> str:
    found = opening.match(text)
    return text[found.end() :] if found else text
