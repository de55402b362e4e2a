"""A failure's trace id reaches its ticket."""

import asyncio
from contextlib import suppress

import pytest
from opentelemetry.sdk.trace import TracerProvider
from pydantic import ValidationError

from reknit import SkillMonitor
from reknit.model.ticket_markdown import describe
from reknit.settings import Settings
from support.calls import MONITOR, bug, health, send, tickets
from support.console import OPERATOR, agents_client

ID = "4bf92f3577b34da6a3ce929d0e0e4736"


async def test_a_ticket_links_to_its_latest_traces(fleet):
    async with agents_client(
        fleet, diagnosis={"trace_url": "https://traces.example/{trace_id}?a=1&b=2"}
    ) as web:
        await send(fleet, *(bug(trace_id=number) for number in range(1, 9)))
        await send(fleet, bug(trace_id=f"00-{ID.upper()}-00f067aa0ba902b7-01"), bug(trace_id="<script>"))
        [ticket] = await tickets(fleet)
        assert ticket.trace_ids == [ID, *(f"{number:032x}" for number in (8, 7, 6, 5))]
        assert f"Trace: https://traces.example/{ID}?a=1&b=2" in describe(ticket)
        page = await web.get(f"/tickets/{ticket.ticket_id}", headers=OPERATOR)
        assert f'href="https://traces.example/{ID}?a=1&amp;b=2"' in page.text
        assert (await health(fleet)).total_calls == 10


@pytest.mark.parametrize("link", ["javascript:alert('{trace_id}')", "https://traces.example/"])
def test_a_trace_link_is_a_web_address_with_a_place_for_the_id(link):
    with pytest.raises(ValidationError, match="trace_id"):
        Settings.model_validate({"diagnosis": {"trace_url": link}})


async def test_the_client_takes_the_named_trace_or_else_the_current_span(fleet, workspace, caplog):
    await fleet.start(*MONITOR)

    def agent():
        monitor = SkillMonitor(workspace=workspace)

        def fail():
            with suppress(KeyError):
                monitor.execute("parse", lambda: {}["data"])

        fail()
        with TracerProvider().get_tracer("test").start_as_current_span("run") as span:
            with monitor.context(trace_id="not an id"):
                fail()
            with monitor.context(trace_id=ID), monitor.context(caller="ann"):
                fail()
        monitor.flush()
        return f"{span.get_span_context().trace_id:032x}"

    current = await asyncio.to_thread(agent)
    assert (await health(fleet)).errors[0].trace_ids == [ID, current]
    assert "'not an id' is not a W3C trace id" in caplog.text
