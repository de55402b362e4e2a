"""Detecting corrections, approvals and rejections in what a person says, with no model. English only.

A message is read a sentence at a time, and only a sentence's opening words can make it a correction:
"never log tokens" is one, "I never got the mail" is not. A correction is HIGH, and so applies unasked,
only if the whole message is short and holds nothing but plain instructions and courtesies. Any other is
MEDIUM, so that a person is asked first, or LOW if it is for this once.
"""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from reknit.model.outcomes import FeedbackKind
from reknit_services.common.feedback import allow_list
from reknit_services.common.feedback.allow_list import any_phrase

Confidence = Literal["HIGH", "MEDIUM", "LOW"]

SHORT = 300  # characters in a message that may apply unasked

_MOST_INSTRUCTIONS = 3
_LONGEST = 8000  # characters that are read; the rest of so long a message is pasted material


class Signal(NamedTuple):
    kind: FeedbackKind
    confidence: Confidence
    text: str  # the sentence that says so


_PASTED = re.compile(r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE)
_PARAGRAPH_END = re.compile(r"(?<![:\s])[ \t]*+\n[ \t]*+\n")
_EXCEPTION = (
    r"(?i:\(?(?:unless|except|(?:but )?only (?:if|when)|apart from|other than|the (?:only )?exception)\b)"
)
_SENTENCE_END = re.compile(
    rf"(?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s|\n|(?<=[\u3002\uff01\uff1f]))\s*+(?!{_EXCEPTION})"
)

_EMPHASIS = re.compile(r"(?<![\w*/])(\*{1,3})(\w[^*\n]{0,300})(?<=\S)\1(?![\w*])")
_QUESTION = re.compile(r"[?\uff1f\u061f](?!\w)|\bor (?:is|was|should) (?:that|it|this|i|we)\b")
_REPROACH = any_phrase(
    r"how many times (?:do|must|have|did) i\b", r"(?:didn't i|did i not) (?:tell|ask) you\b"
)
_COURTESY = any_phrase(
    r"|no|nope|thank you|see you|cheers|got it|understood|good|great|perfect",
    r"(?:good|nice|great) (?:job|work)",
    r"(?:(?:that|this)(?:'s| is) )?(?:wrong|incorrect|not right|not what i (?:asked for|wanted|meant))",
    r"(?:a |one |two |three |new |some )?(?:rules?|corrections?)",
)
_ONLY_ENGLISH = "the and are it that this with you your please what why how can not fix add run make from"
_ENGLISH = frozenset(_ONLY_ENGLISH.split())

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
_IDIOM = any_phrase(
    r"never ?mind\b",
    r"never (?:been|seen|heard|had|got|gotten|thought|knew|saw|was|would|again\W*$|too|before|in |a |say )",
    r"always (?:a |an |the |been|was|happy|glad|good|great|nice|fun|welcome|here|appreciated?|wanted)",
    r"(?:never|always) \w+(?<!e)ed\b(?<!embed)",
    r"(?:never|always) \w+(?<![sua])s\b",
    r"(?:never|always) (?:on|at|so|gonna|felt|said|did|done|made|met|told|took|went|came|found|meant)\b",
    r"(?:never|always) (?-i:[A-Z][a-z])",  # a title
    r"(?:stop|quit) (?:every|any|no|some)thing\b",
    r"stop (?:running|watching|monitoring|polling|tailing|serving) the \w+(?: \w+)?\W*(?:$|, )",
    r"(?:never|always) \w+ing\b(?<!ring)",
    r"(?:don't|do not) (?:worry|mind|know|think|care|see|understand|get |remember|have|bother|hesitate|"
    r"sweat|apologi[sz]e|mention it|be sorry|recall|feel|stress|panic|want to|need|really|quite)",
)
_LASTING = any_phrase(
    r"\b(?:from now on|from here on|going forward|in (?:the )?future|next time|every time|henceforth)\b",
    r"^(?:whenever (?!you're|you are|you can|you like|you get a)|as a rule\b)",
)
_LASTING_AT_THE_END = any_phrase(
    r"\b(?:from now on|from here on|henceforth|every time you)\b",
    r"^(?:use|ask|keep|check|put|don't|do not)\b.*\b(?:going forward|in (?:the )?future|next time)\W*$",
)
_FROM_NOW_ON = any_phrase(r"(?:from now on|from here on|henceforth),? (?!i\b)\w")
_OWN_LIST = any_phrase(
    _LASTING.pattern, r"^\W*(?:\w+ ){0,3}(?:rules|corrections|feedback|things|notes|reminders):$"
)
_THIS_ONCE = any_phrase(
    r"\b(?:for now|this time|this once|yet|today|tonight|right now|for the moment|for this (?:one|task))\b"
)
_CONDITION = re.compile(
    r"(?:when|whenever|if|for|in|on|with|before|after|every time you|as a rule)\b[^,]{0,80}, +", re.IGNORECASE
)
_CONTRAST = any_phrase(r"\b(?:instead|rather than)\b", r"(?:,|\band|\bbut) (?:not|never)\b")

_RULE = any_phrase(
    rf"(?:never|always),? (?:ever |always |\w+ly )?(?:{_VERB}|be|forget to)\b.*\w",
    r"(?:don't|do not) ever \w+",
    r"(?:stop|quit) \w+ing \S",
    r"(?:you|we) (?:should|must|need to|have to) (?:never|always) \w+",
    r"you (?:must not|mustn't|are not allowed to) \w+",
    r"i(?:'ve| have)? (?:already )?(?:told you|asked you) (?:\w+ ){0,2}(?:not |never )?to \w+",
    r"(?:make sure|be sure) (?:to|you) (?:always|never) \w+",
    r"under no circumstances\b",
)
_ORDER = any_phrase(
    rf"{_VERB} (?!of )\S", r"(?:don't|do not) \w+", r"(?:you|we) (?:should|must|need to|use)\b"
)
_WISH = any_phrase(
    r"(?:don't|do not|avoid|never|always) \w+ \S",
    r"i(?:'d| would)? (?:much |really |usually |generally )?(?:prefer|rather)\b",
    r"i (?:don't|do not) (?:like|want) (?:it when|you)\b",
    r"\w+(?: \w+){0,2} (?:should|must) (?:always|never) \w+",
    r"you (?:should(?! see| get)(?:n't| not)?(?: have)?|forgot to|keep \w+ing|were supposed to)\b",
    r"we (?:never|always|don't|do not|only) (?:use|commit|push|deploy|allow|write|merge|put|run)\b",
    r"(?:it|that|this) should (?:be|have been)\b.*\bnot\b",
)
_REJECTION = any_phrase(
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
_APPROVAL = any_phrase(
    r"^(?:(?:yes|yep|yeah|great|wow)\W+)?(?:perfect|exactly(?: right)?|excellent|brilliant|spot on|lgtm|"
    r"well done|nailed it|love (?:it|this|that)|(?:great|good|nice) (?:job|work)|looks (?:great|good))"
    r"(?:\W*$|\s*[,:;\u2013\u2014-])",
    r"^(?:yes\W+)?(?:that|this)(?:'s| is| was) (?:perfect|exactly (?:right|it|how)|(?:exactly |just )?what i "
    r"(?:wanted|needed|asked|meant))",
    r"^(?:keep doing|you nailed it|works perfectly|(?:that|it|this) work(?:s|ed) perfectly)\b",
)


def detect(text: str) -> list[Signal]:
    """Return every signal in a message, in the order in which it was said."""
    passages = _PASTED.split(_tidied(text[:_LONGEST]))
    signals = []
    is_plain = len(passages) == 1 and len(text.strip()) <= SHORT
    refused = False  # whether the sentence before said no, as in "No. Use tabs."
    for passage in passages:
        lead = ""  # a line such as "Translate this:", after which the words may not be the speaker's
        for sentence in sentences(passage):
            found = _signals_in(sentence, refused)
            signals += [_with_lead(signal, lead) for signal in found]
            is_plain &= any(it.confidence == "HIGH" for it in found) or _is_a_courtesy(sentence)
            refused = bool(_REFUSAL.fullmatch(sentence) or _REJECTION.search(sentence))
            if not (lead or found or refused) and _introduces(sentence):
                lead = sentence
    if is_plain and sum(it.kind == "correction" for it in signals) <= _MOST_INSTRUCTIONS:
        return signals
    return [it._replace(confidence="MEDIUM") if it.confidence == "HIGH" else it for it in signals]


def is_preference(text: str) -> bool:
    """Return whether a whole message is one plain "I prefer ..."."""
    said = [_after(_FILLER, it) for it in sentences(_tidied(text[:_LONGEST])) if not _is_a_courtesy(it)]
    return len(text) <= SHORT and len(said) == 1 and allow_list.is_preference(said[0])


def may_be_foreign(text: str) -> bool:
    """Return whether a short message may be in another language, which only a model could read."""
    words = re.findall(r"[^\W\d_]+", text.casefold())
    has_other_letters = any(not word.isascii() for word in words)
    is_english = any(word in _ENGLISH for word in words)
    return len(text.strip()) <= SHORT and (has_other_letters or (len(words) > 2 and not is_english))


def sentences(text: str) -> Iterator[str]:
    """Split text into sentences. An exception stays with its sentence, and a list with its correction."""
    for paragraph in _PARAGRAPH_END.split(text):
        rest = paragraph.strip()
        while rest:
            sentence, *later = map(str.strip, _SENTENCE_END.split(rest, maxsplit=1))
            if sentence.endswith(":") and any(it.kind == "correction" for it in _signals_in(sentence, False)):
                sentence, later = rest, []
            yield sentence
            rest = "".join(later)


def kind_of(text: str) -> FeedbackKind | None:
    """Return a message's main kind. One that rejects the work and says how to do it is a rejection."""
    kinds = {signal.kind for signal in detect(text)}
    by_weight: tuple[FeedbackKind, ...] = ("rejection", "correction", "approval")
    return next((kind for kind in by_weight if kind in kinds), None)


def _introduces(sentence: str) -> bool:
    return _after(_FILLER, sentence).endswith(":") and not _OWN_LIST.search(sentence)


def _tidied(text: str) -> str:
    text = _EMPHASIS.sub(r"\2", text.replace("\u2019", "'").replace("\r\n", "\n"))
    return re.sub(r"\b([Dd]on)t\b", r"\1't", text)


def _is_a_courtesy(sentence: str) -> bool:
    rest = _after(_FILLER, _after(_REFUSAL, _after(_FILLER, sentence)))
    return bool(_COURTESY.fullmatch(rest.rstrip(".!: ")))


def _with_lead(signal: Signal, lead: str) -> Signal:
    """Prefix a HIGH signal with its lead-in, for the person who is asked to approve it."""
    return signal._replace(text=f"{lead}\n{signal.text}") if lead and signal.confidence == "HIGH" else signal


def _signals_in(sentence: str, refused: bool) -> list[Signal]:
    opening = _after(_FILLER, sentence)
    if _QUESTION.search(sentence):
        return [Signal("correction", "MEDIUM", sentence)] if _REPROACH.match(opening) else []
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
    if len(body) <= SHORT and allow_list.is_instruction(body, after_a_no=refused):
        return "LOW" if _THIS_ONCE.search(body) else "HIGH"
    opener = _LASTING.match(body)
    core = _after(_FILLER, body[opener.end() :].lstrip(" ,:")) if opener else body
    if not _RULE.match(core) and (condition := _CONDITION.match(body)):
        core = _after(_FILLER, body[condition.end() :])
    if _IDIOM.match(core):
        return None
    is_lasting = opener or _LASTING_AT_THE_END.search(body)
    is_pointed = _ORDER.match(core) and (is_lasting or refused or _CONTRAST.search(core))
    if is_pointed or _RULE.match(core) or _WISH.match(core) or _FROM_NOW_ON.match(body):
        return "LOW" if _THIS_ONCE.search(body) else "MEDIUM"
    return None


def _after(opening: re.Pattern[str], text: str) -> str:
    found = opening.match(text)
    return text[found.end() :] if found else text
