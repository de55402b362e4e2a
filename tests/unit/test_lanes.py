import asyncio
from itertools import count

import pytest

from reknit.model.change import Message, Position
from reknit.runtime import lanes
from reknit.runtime.lanes import Lanes
from reknit.util import tasks
from support.waiting import eventually


@pytest.fixture
async def gathering():
    """Lanes that gather, a function that adds a message to them, and the batches that they have handled."""
    batches, numbers = [], count(1)

    async def handle(messages):
        batches.append([message.body for message in messages])
        await asyncio.sleep(0.001)

    def add(name, body):
        queues.add(Message(name, body, 0, Position("test", 0, next(numbers))), 1)

    queues = Lanes(handle, at_once=1, gather=True)
    running = asyncio.create_task(queues.run(lambda: None))
    yield queues, add, batches
    await tasks.cancel([running])


async def test_a_name_that_rests_holds_up_neither_its_checkpoint_nor_other_names(gathering, monkeypatch):
    monkeypatch.setattr(lanes, "_REST_FACTOR", 1e9)
    monkeypatch.setattr(lanes, "_LONGEST_REST_SECONDS", 3600)
    queues, add, batches = gathering
    add("a", "first")
    await eventually(lambda: queues.oldest is None)
    add("a", "second")
    add("b", "other")
    await eventually(lambda: ["other"] in batches)
    assert (batches, queues.oldest) == ([["first"], ["other"]], 2)


async def test_what_came_during_a_rest_is_handled_after_it_in_order(gathering):
    queues, add, batches = gathering
    for number in range(50):
        add("a", number)
        await asyncio.sleep(0.001)
    await eventually(lambda: queues.oldest is None)
    assert [number for batch in batches for number in batch] == list(range(50))
