from concurrent.futures import ThreadPoolExecutor, wait

from reknit.client import spool
from reknit.model.calls import Call


def test_two_spools_of_one_process_take_turns(home):
    """In `reknit up`, the hooks worker's monitor has one and the workspace worker another."""
    mine, theirs = spool.Spool(home), spool.Spool(home)
    with ThreadPoolExecutor() as pool:
        with mine._locked():
            appending = pool.submit(theirs.append, [spool.line("parse", Call(ok=True))])
            assert not wait([appending], 0.2).done and mine.size() == 0
        appending.result()
    assert mine.size() > 0
