"""Reading what an agent wrote in a report: whether it says anything, is an echo, or has been said before."""

import re
from collections.abc import Iterable

from reknit.lessons.briefing import LESSONS_HEADING, RULES_HEADING
from reknit.lessons.conflicts import clash
from reknit.lessons.terms import terms
from reknit.model.lessons import Lesson

_STATUS = frozenset(
    terms("""
    done ok okay complete completed completion finish finished success successful successfully succeeded
    task order job work worked working request requested asked expected everything nothing went well fine good
    great ready result results issue issues problem problems error errors without none n na report add note
    here go sure thanks thank yes handled processed ran run executed fail failed failure sorry smoothly
    lgtm set looks encountered intended accomplished further seconds minutes took needed changes
    """)
)
_FILLER = frozenset(
    terms("""
    use using always much far way lot really best better good helps helped works worked well remember tip note
    make sure try found turns out instead prefer recommend need must first
    """)
)
_NEGATION = re.compile(r"(?i)\b(?:not|no|never|avoid|without|cannot|\w+n['\u2019]t)\b")
_BRIEFING = re.compile(rf"(?:{re.escape(RULES_HEADING)}|{re.escape(LESSONS_HEADING)})(?:\s*- .*)*")
_OUR_LINE = re.compile(r'(?:- )?An order (?:failed with "|was refused: "|[ \w]+\. The agent noted ").*')
_WARNING = re.compile(
    r"(?i)\b(?:down|broken|unavailable|unreachable|unreliable|flaky|quarantined|outage|avoid|failing|fails"
    r"|times? out|timed out|(?:isn't|not) (?:working|responding)|(?:do not|don't|never) (?:use|call))\b"
)
_WHAT_WAS_DONE = re.compile(
    r"(?i)(?:(?:i|we)(?:'ve| have)? )?(?:successfully )?"
    r"(?:\w{2,}[^e\W]ed|sent|wrote|written|made|built|paid|ran|took|found|sold|bought)\b"
    r"|.*\b(?:was|were|ha(?:s|ve) been) (?:successfully )?(?:\w+ed|sent|written|made|built|paid)\b"
)
_HOW_OR_WHY = re.compile(
    r"(?i)\b(?:by|us(?:e|ed|es|ing)|via|with|without|instead|because|since|after|before|first|then|but|so|only"
    r"|if|when|must|should|needs?|requires?|is|are|has(?! been)|have(?! \w+e[dn])"
    r"|works?|faster|switched|retried)\b"
)
_NAMES_TRIED = 30
_ALIKE = 0.7


def without_echo(text: str, task: str = "") -> str:
    """Return text without any briefing that it repeats, and without the task, which is its caller's own."""
    text = _OUR_LINE.sub("", _BRIEFING.sub("", text))
    return (text.replace(task, "[the task]") if len(task.split()) > 2 else text).strip()


def says_something(note: str) -> bool:
    """Return whether a note says more than how the work ended, as "Done." does not."""
    return any(term not in _STATUS and not term.isdigit() for term in terms(note.replace("[the task]", "")))


def teaches(note: str) -> bool:
    """Return whether a success's note says more than what was done, as "Sent the email." does not."""
    sentences = filter(says_something, re.split(r"[.!;:]\s+|\n|, | - ", note))
    return any(_HOW_OR_WHY.search(it) or not _WHAT_WAS_DONE.match(it.strip()) for it in sentences)


def earlier_wording(new: Lesson, known: Iterable[Lesson]) -> Lesson | None:
    """Return the best practice of the same role that a new one only rewords."""
    practices = (it for it in known if it.role == new.role and it.outcome == "completed" and it.note)
    return next((it for it in practices if _is_rewording(new.note or "", it.note or "")), None)


def _is_rewording(one: str, other: str) -> bool:
    a, b = (set(terms(it)) - _FILLER for it in (one, other))
    if not a or len(a & b) < _ALIKE * len(a | b) or any(any(map(str.isdigit, term)) for term in a ^ b):
        return False
    return len(_NEGATION.findall(one)) == len(_NEGATION.findall(other)) and not clash(one, other)


def names_warned_against(lesson: Lesson) -> list[str]:
    """Return the words that may name a skill, in the sentences of a lesson that warn against something."""
    sentences = re.split(r"[.!?;](?:\s|$)", f"{lesson.note or ''}. {lesson.error or ''}")
    words = (word for it in sentences if _WARNING.search(it) for word in re.findall(r"\w[\w-]{2,80}", it))
    return list(dict.fromkeys(words))[:_NAMES_TRIED]
