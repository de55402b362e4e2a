"""Algorithm 2: algorithm 1 on the newer reading, with the program that failed and other languages' quotes.

An error that has none of these gets the same fingerprint from both.
"""

from functools import lru_cache

from reknit.diagnosis.grouping.v1.identity import Identity, Parts, combine, parts_of
from reknit.diagnosis.grouping.v1.masking import Masker
from reknit.diagnosis.grouping.v2.programs import split_off_program
from reknit.diagnosis.languages import in_western_form
from reknit.diagnosis.reading import chains
from reknit.diagnosis.traces import Chain


class _Masker(Masker):
    def message(self, text: str) -> str:
        return super().message(in_western_form(text))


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
