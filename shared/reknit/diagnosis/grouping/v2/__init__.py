"""Algorithm 2: algorithm 1 on the newer parser, with the program that failed and other languages' quotes.

It also masks a rejected value that algorithm 1 takes for the name of a field.
An error that has none of these gets the same fingerprint from both.
"""

from functools import lru_cache

from reknit.diagnosis.grouping.v1.identity import Identity, Parts, combine, parts_of
from reknit.diagnosis.grouping.v1.masking import NAMES, Masker
from reknit.diagnosis.grouping.v2.programs import split_off_program
from reknit.diagnosis.languages import in_western_form
from reknit.diagnosis.parser import chains
from reknit.diagnosis.regex import compiled
from reknit.diagnosis.stack_traces import Chain

# In "country 'USA' must have two letters", the quotes hold a value. In "field 'age' must", they hold a name.
_REJECTED_VALUE = (
    rf"""(?i)(\b(?!(?:{NAMES}|key|the|and|or) )[a-z_]{{2,30}} )['"](\w{{1,80}})['"](?= must\b)"""
)


class _Masker(Masker):
    def message(self, text: str) -> str:
        text = compiled(_REJECTED_VALUE).sub(lambda it: it[1] + self.hide(it[2]), in_western_form(text))
        return super().message(text)


def identify(error_type: str, error_message: str, traceback: str) -> Identity:
    return _identify(chains(error_type, error_message, traceback))


@lru_cache(maxsize=64)
def _identify(found: tuple[Chain, ...]) -> Identity:
    masker = _Masker()
    return combine({_parts(chain, masker) for chain in found}, masker)


def _parts(chain: Chain, masker: Masker) -> Parts:
    links, programs = zip(*map(split_off_program, chain), strict=True)
    # A trace from inside the program tells its bugs apart already.
    program = "" if links[-1].frames and not programs[-1] else "".join(programs[-2:])
    return (*parts_of(links, masker), *([("program", program)] if program else []))
