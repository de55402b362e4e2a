"""Made backup.zip and project.bundle, with the code of the first release (commit c1c2f5f).

Both stand for what users have stored, so never make them again with later code. With that commit
checked out in RELEASE, and NATS 2.9.10, whose snapshots every supported server reads:

    PYTHONPATH=RELEASE/shared:RELEASE/services:RELEASE/tests python make.py
"""

import asyncio
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from reknit.client.work import Failed
from reknit.model.daily import RUN_DIGEST, DigestRequest
from reknit.model.report import REPORT
from reknit_services.cli.server import Server, provide
from support.evolving import Driver
from support.learning import feedback, report

from reknit.model.jobs import BUILD, JOBS, Build
from reknit.model.ledger import RECLASSIFY, Reclassify
from reknit.model.lessons import ADD_LESSON, NewLesson
from reknit.model.orders import ORDERS
from reknit.model.repairs import START_REPAIR, StartRepair
from reknit_services.cli import archive, workers
from support.bugs import BUGS
from support.calls import bug, health, ok, outage, send, tickets
from support.fleet import Fleet
from support.nodes import Mesh
from support.projects import Coder, Project, writes
from support.waiting import eventually
from support.web import Web, pages_about

HERE = Path(__file__).resolve().parent
WEATHER, AVERAGE = BUGS[:2]
UNAUTHORIZED = "401 Client Error: Unauthorized for url: https://api.example.com/v1/invoices"


def crash(reply):
    trace = (
        "Traceback (most recent call last):\n"
        '  File "skills/weather/main.py", line 2, in run\n'
        '    reading = reply["data"]\n'
        "KeyError: 'data'\n"
    )
    return bug(traceback=trace, input_args=reply)


async def use_skills(fleet):
    await send(fleet, ok(input_args={"user": "ada"}), skill="lookup")
    for user in ("x1", "x2", "x3", "x4", "x5"):
        error = {"error_type": "ValueError", "error_message": f"user {user} not found"}
        await send(fleet, bug(**error, input_args={"user": user}), skill="lookup")
    await send(fleet, ok(), *[bug(error_type="HTTPError", error_message=UNAUTHORIZED)] * 5, skill="billing")
    await send(fleet, ok(producer="agent", seq=0), *[bug(input_args={"reply": {"status": 200}})] * 5)

    for skill, failing in ((WEATHER, crash), (AVERAGE, divides)):
        worked = [ok(input_args=given) for given in skill.working]
        await send(fleet, *worked, *map(failing, skill.failing), skill=skill.name)

    await send(fleet, ok(duration_ms=12.5), outage(), skill="fetch")
    await send(fleet, *(ok(producer=f"job-{number}", seq=0) for number in range(60)), skill="busy")
    await fleet.publish("reknit.call.broken", b"not JSON")
    await fleet.settle()
    [error] = (await health(fleet, "fetch")).errors
    await fleet.ask(RECLASSIFY, Reclassify(fingerprint=error.fingerprint, error_class="deterministic"))
    await fleet.ask(REPORT, REPORT.request())


def divides(given):
    return bug(error_type="ZeroDivisionError", error_message="division by zero", input_args=given)


async def learn(fleet):
    await fleet.ask(ADD_LESSON, NewLesson(text="Quote every path.", role="coding"))
    await feedback(fleet, "laptop", "Always use tabs.")
    await feedback(fleet, "rogue", "Never use tabs.")
    await report(fleet, "outside", error="KeyError: 'currency'", note="Old invoices have no currency")
    await fleet.settle()
    await fleet.ask(RUN_DIGEST, DigestRequest())


async def give_orders(fleet, mesh):
    def broken(_order):
        raise Failed("ValueError: the widget is upside down")

    await mesh.node("junior", broken)
    await mesh.node("senior", lambda _order: "done")
    await mesh.run(node="junior")
    received = await mesh.plain_node("slow", roles=("writer",))
    await mesh.orders.submit("Write the summary", role="writer", order_id="running")
    await received.get()
    await mesh.orders.submit("Write the preface", role="writer", order_id="waiting")

    async def is_running():
        return (await fleet.record(ORDERS, "running")).phase == "running"

    await eventually(is_running)


async def begin_long_jobs(fleet, project, coder, web):
    """A repair and an evolution end. A build, another repair and another evolution are left midway."""
    ticket = {it.skill_name: it.ticket_id for it in await tickets(fleet)}
    assert (await project.repair(fleet, ticket["average"])).status == "proposed"
    evolve = Driver(fleet)
    assert (await evolve.through(web)).success
    need = "Paint the garden fence green"
    assert (await evolve.to_lock(web, "agent", name="fence-painter", need=need)).state == "locking"

    await fleet.ask(BUILD.at(project.id), Build(task="- First\n- Second", approved=True, research=False))
    await eventually(lambda: coder.runs == 3, 90)
    repair = await fleet.ask(START_REPAIR.at(project.id), StartRepair(ticket["weather"]))
    await eventually(lambda: fleet.record(JOBS, repair.job), 90)


async def make(scratch):
    os.environ.update(REKNIT_HOME=str(scratch / "home"), REKNIT_NODE="laptop")
    server = Server(provide(), scratch / "server", port=0)
    await server.start()
    os.environ["REKNIT_URL"] = server.url
    (workspace := scratch / "workspace").mkdir()
    project, fleet = Project(workspace, bugs=[WEATHER, AVERAGE]), Fleet(server, workspace)
    steps = writes({AVERAGE.file: AVERAGE.fixed}), "echo 1 > first.txt; echo COST: 0.25", "sleep 600"
    coder = Coder(scratch / "coder", *steps)
    try:
        with Web(pages_about("ledger invoices")) as web:
            settings = {
                "skills": project.skills,
                "coder": coder.settings,
                "gates": {"test": "echo 1 passed"},
                "research": web.settings,
                "reflection": {"trusted": ["laptop"]},
                "recovery": {"retry_delay_seconds": 0},
                "notify": {"urls": ["json://127.0.0.1:8080/alerts"], "gather_seconds": 3600},
            }
            names = [name for name in workers.names() if name not in ("console", "hooks")]
            host = await fleet.start(*names, **settings)
            await use_skills(fleet)
            await learn(fleet)
            await begin_long_jobs(fleet, project, coder, web)
            async with Mesh(fleet) as mesh:
                await give_orders(fleet, mesh)
                await fleet.settle()
                await fleet.kill(host)

        # Counted by the ledger, and not yet heard of by the breaker and the tickets.
        host = await fleet.start("ledger", **settings)
        await send(fleet, *[bug("rows")] * 5, skill="export")
        await fleet.settle()
        await fleet.kill(host)
        # Handled by nobody.
        await send(fleet, ok(producer="agent", seq=0), bug(), bug())
        await send(fleet, ok(), ok(), ok(), skill="fetch")
        await fleet.publish(
            "reknit.report.slow", {"orderId": "running", "status": "completed", "result": "A"}
        )

        await archive.write(await fleet.bus(), HERE / "backup.zip")
        project.git("bundle", "create", "--quiet", str(HERE / "project.bundle"), "--all")
    finally:
        await fleet.close()
        await server.stop()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        asyncio.run(make(Path(folder)))
