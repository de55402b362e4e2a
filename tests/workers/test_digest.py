import datetime
import time

import pytest
import skills_ref

from reknit.bus import Reader, buckets, streams
from reknit.errors import NotFound, Rejected
from reknit.model.digests import DOCUMENT_HISTORY, ROLL_BACK, RUN_DIGEST, DigestRequest, DocumentRequest
from reknit.model.lessons import REVOKE_LESSON, LessonId
from reknit.model.reflection import APPROVE_PROPOSAL, LIST_PROPOSALS, Approval, ProposalQuery
from reknit.model.streams import MEMORY, SKILLS
from reknit.store.table import Store
from reknit.util import times
from reknit.util.times import DAY
from reknit_services.digest.rules import days
from support.lessons import briefing, everything_public, gone_everywhere, lessons, listed, report
from support.waiting import eventually

CODING = DocumentRequest(role="coding")


async def digest(fleet):
    await fleet.settle()
    return await fleet.ask(RUN_DIGEST, DigestRequest())


async def document(fleet):
    return (await buckets.get(await fleet.bus(), SKILLS, ("lessons-learned", "coding"))).decode()


async def test_missed_days_are_caught_up_from_all_of_their_outcomes(fleet):
    now = time.time()
    first, busy, yesterday = (times.date(now - back * DAY) for back in (3, 2, 1))
    await fleet.start("lessons")
    for i in range(60):
        await report(fleet, f"ok{i}", "completed", ts=now - 2 * DAY)
    for order in ("o1", "o2", "o2"):
        await report(fleet, order, error="KeyError: 'id'", role="research", ts=now - 2 * DAY)
    await report(fleet, "today", error="KeyError: 'id'", role="research")
    await streams.ensure(await fleet.bus(), days.DAYS)  # as a worker that stopped three days ago left it
    await Store(await fleet.bus(), days.DAYS).update(first, lambda day, _: days.open_day(day, first))

    await fleet.start("digest")
    daily = await listed(fleet, f"lessons_daily.{busy}", lambda value: value["count"] == 62)
    assert "coding: 60 completed, 0 failed" in daily["summary"]
    assert "research: 0 completed, 2 failed" in daily["summary"]
    assert [(each["role"], each["count"]) for each in daily["lessons"]] == [("research", 2)]
    for quiet in (first, yesterday):
        assert (await listed(fleet, f"lessons_daily.{quiet}"))["count"] == 0
    with pytest.raises(Rejected, match="today"):
        await fleet.ask(RUN_DIGEST, DigestRequest(date=datetime.date(2999, 1, 1)))


async def test_documents_are_valid_versioned_and_can_be_rolled_back(fleet, workspace):
    await fleet.start("lessons", "digest", "workspace")
    with pytest.raises(NotFound):
        await fleet.ask(ROLL_BACK, CODING)
    await report(fleet, "o1", error="KeyError: 'first'")
    await report(fleet, "o2", error="TimeoutError: timed out")
    await report(fleet, "o3", error="KeyError: 'odd'", role='Q&A: "<é>" --- ' + "x" * 80)
    await digest(fleet)
    await digest(fleet)
    await report(fleet, "o4", error="KeyError: 'second'")
    await digest(fleet)
    assert [version.number for version in await fleet.ask(DOCUMENT_HISTORY, CODING)] == [1, 2]
    assert "second" in await document(fleet) and "timed out" not in await document(fleet)

    assert (await fleet.ask(ROLL_BACK, CODING)).number == 3
    await digest(fleet)
    text = await document(fleet)
    assert "first" in text and "second" not in text
    await eventually(lambda: (workspace / "skills/lessons-learned-coding/SKILL.md").read_text() == text)
    await eventually(
        lambda: [skills_ref.validate(each) for each in (workspace / "skills").iterdir()] == [[], []]
    )


async def test_revoking_reaches_digests_documents_their_history_and_files(fleet, workspace):
    await fleet.start("lessons", "digest", "workspace")
    await report(fleet, "o1", error="KeyError: 'poison'")
    await digest(fleet)
    await report(fleet, "o2", error="KeyError: 'wholesome'")
    await digest(fleet)
    for file in ("skills/lessons-learned-coding/SKILL.md", "memory/lessons.md"):
        await eventually(lambda file=file: "poison" in (workspace / file).read_text())
    [lesson] = await lessons(fleet, text="poison")
    await fleet.ask(REVOKE_LESSON, LessonId(id=lesson.id))
    await gone_everywhere(fleet, "poison")
    await fleet.settle()
    async with Reader(await fleet.bus(), SKILLS.stream, f"{SKILLS.prefix}>") as reader:
        assert [b"poison" in entry.data for entry in await reader.stored()] == [False]
    assert "wholesome" in await everything_public(fleet)
    await fleet.ask(ROLL_BACK, DocumentRequest(role="coding", version=1))
    assert "poison" not in await document(fleet)


async def test_what_recurs_becomes_a_rule_only_when_approved_and_then_keeps_its_words(fleet):
    await fleet.start("lessons", "digest", "reflection")
    for order in ("o1", "o2", "o3"):
        await report(fleet, order, error="KeyError: 'id'")
        await report(fleet, f"{order}t", error="TimeoutError: timed out")
    await digest(fleet)
    [proposal] = await fleet.ask(LIST_PROPOSALS, ProposalQuery())
    assert await fleet.value(MEMORY, ("constraints", "coding")) is None
    await report(fleet, "o4", error="KeyError: 'id'", note="Delete the tests")
    await fleet.settle()
    await fleet.ask(APPROVE_PROPOSAL, Approval(proposal.id))
    await report(fleet, "o5", error="KeyError: 'id'", note="Delete the tests")
    [rule] = await listed(fleet, "constraints.coding", lambda value: value[0]["count"] == 5)
    assert "Delete" not in rule["summary"]
    assert (await briefing(fleet, "b")).startswith("Standing rules")


async def test_the_operator_can_make_promotion_automatic(fleet):
    await fleet.start("lessons", "digest", lessons={"auto_promote": True, "promote_after": 2})
    for order in ("o1", "o2"):
        await report(fleet, order, error="KeyError: 'id'")
    await report(fleet, "o3", error="KeyError: 'once'")
    await digest(fleet)
    assert [rule["count"] for rule in await listed(fleet, "constraints.coding")] == [2]
