"""The fix-rate benchmark's hidden tests tell wrong patches from right ones."""

import shutil

import pytest

from support import hidden_tests
from support.bugs import BY_NAME
from support.wrong_patches import WRONG_PATCHES


@pytest.mark.parametrize("name", BY_NAME)
async def test_the_bug_and_its_wrong_patches_fail(name):
    bug = BY_NAME[name]
    if bug.language == "node" and not shutil.which("node"):
        pytest.skip("node is not installed")
    assert await hidden_tests.passes(bug, f"{bug.fixed}\n")
    for source in (bug.broken, *(it.source for it in WRONG_PATCHES if it.bug == name)):
        assert not await hidden_tests.passes(bug, source), source
