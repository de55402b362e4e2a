from reknit.runtime import replicas
from reknit.runtime.worker_status import worker_states
from support.waiting import eventually


async def test_a_stopped_worker_falls_behind_and_catches_up(fleet):
    bus = await fleet.bus()

    async def ledger(replicas):
        return next(each for each in await worker_states(bus, replicas, ["ledger"]) if each.name == "ledger")

    assert (await ledger({})).replicas == 0
    host = await fleet.start("ledger")
    assert (await ledger(await replicas.count_replicas(bus, ["ledger"]))).replicas == 1

    await fleet.kill(host)
    await fleet.publish("reknit.call.parse", {"ok": True})
    await eventually(lambda: _lag(ledger, lambda seconds: seconds > 0))
    await fleet.start("ledger")
    await eventually(lambda: _lag(ledger, lambda seconds: seconds == 0))


async def _lag(ledger, holds):
    return holds((await ledger({})).lag_seconds)
