"""What a raw publisher sent leaves the server's disk with the purge."""

import asyncio
from dataclasses import replace

import pytest

from reknit.bus import secure_purge, streams
from reknit.model.streams import CALLS
from reknit.runtime.checkpoints import purge_handled
from support.calls import bug, health, ok, send
from support.waiting import eventually

SECRET = "q7Xk2Lm9Zp4Rt8Vw1Yb6"
AT_ONCE = replace(CALLS, keep=0)


def is_on_disk(server):
    return any(SECRET.encode() in path.read_bytes() for path in server.folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("before", "after"), [(0, 0), (0, 1), (3, 3), (110, 1)])
async def test_a_purged_secret_is_in_no_file_and_counting_goes_on(server, fleet, monkeypatch, before, after):
    """110 calls of this size fill more than a block."""
    monkeypatch.setattr(secure_purge, "_SECONDS", 100)
    host = await fleet.start("ledger")
    for _ in range(before):
        await send(fleet, ok(padding="x" * 80_000))
    await send(fleet, bug(input_args={"password": SECRET}))
    await fleet.settle()
    await fleet.kill(host)
    for _ in range(after):  # unread, so they stay, in the secret's block
        await send(fleet, ok())
    await fleet.close()
    await server.stop()
    assert is_on_disk(server)

    await server.start()
    bus = await fleet.bus()
    await asyncio.gather(purge_handled(bus, AT_ONCE), purge_handled(bus, AT_ONCE))  # as two hosts may
    assert (await streams.extent(bus, CALLS.name)).messages == after
    await fleet.close()
    await server.stop()
    assert not is_on_disk(server)

    await server.start()
    await fleet.start("ledger")
    await send(fleet, ok())
    assert (await health(fleet)).total_calls == before + after + 2


@pytest.mark.parametrize("unread", [0, 1])
async def test_a_secret_that_there_was_no_time_for_is_not_left_behind(server, fleet, monkeypatch, unread):
    host = await fleet.start("ledger")
    await send(fleet, bug(input_args={"password": SECRET}))
    await fleet.settle()
    await fleet.kill(host)
    for _ in range(unread):
        await send(fleet, ok())
    with monkeypatch.context() as patch:
        patch.setattr(secure_purge, "_SECONDS", -1)
        await purge_handled(await fleet.bus(), AT_ONCE)
    assert (await streams.extent(await fleet.bus(), CALLS.name)).messages == 2 * unread
    await purge_handled(await fleet.bus(), AT_ONCE)
    await eventually(lambda: not is_on_disk(server))
