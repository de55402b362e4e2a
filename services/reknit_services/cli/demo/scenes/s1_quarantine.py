"""A broken skill is quarantined for the whole fleet, gets one ticket, and is let back once it works."""

from reknit.bus import api
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.tickets import LIST_TICKETS, SET_TICKET, SetStatus, TicketQuery
from reknit_services.cli.demo.stage import Demo

TITLE = "A broken skill is quarantined for the whole fleet"

_SKILL = """
    def parse_weather(reply):
        return reply[{key!r}]["celsius"]
"""

_AGENT = """
    import sys

    from reknit import SkillMonitor, SkillQuarantined, monitor_skill
    from weather import parse_weather

    monitor = SkillMonitor()
    parse_weather = monitor_skill(monitor)(parse_weather)
    print("ready")
    for city in sys.stdin:
        try:
            outcome = f"{parse_weather({'city': city.strip(), 'current': {'celsius': 21}})} degrees"
        except SkillQuarantined as refusal:
            outcome = f"refused: {refusal}"
        except KeyError as error:
            outcome = f"KeyError: {error}"
        monitor.flush()
        print(outcome)
"""


async def play(stage: Demo) -> None:
    stage.write("weather.py", _SKILL.format(key="data"))
    stage.write("forecaster.py", _AGENT)
    first, second = [await stage.python("forecaster.py", node=node) for node in ("agent-1", "agent-2")]
    for agent in (first, second):
        await stage.hear(agent)

    async def circuit_is(state: str) -> bool:
        return (await api.call(stage.bus, HEALTH, WhichSkill("parse_weather"))).circuit.state == state

    stage.narrate("Two agents share parse_weather. Its API has changed, and agent-1 finds out:")
    for city in ("Oslo", "Lima", "Pune", "Graz", "Kobe"):
        stage.quote("agent-1", f"{city}: {await stage.hear(first, city)}")
    await stage.until(lambda: circuit_is("open"), "the quarantine")

    stage.narrate("agent-2 has never called it, and is spared the attempt:")
    stage.quote("agent-2", refusal := await stage.hear(second, "Oslo"))
    stage.expect(refusal.startswith("refused"), "agent-2 to be refused")

    tickets = await api.call(stage.bus, LIST_TICKETS, TicketQuery("parse_weather"))
    stage.expect(len(tickets) == 1, "one ticket")
    stage.narrate("The five failures made one ticket, with the inputs, the traceback and the source:")
    ticket = tickets[0]
    stage.quote(ticket.ticket_id, f"{ticket.priority}: {ticket.error_type}: {ticket.error_message}")
    stage.quote(ticket.ticket_id, f"input: {ticket.failing_input}")
    stage.quote(ticket.ticket_id, ticket.suggested_fix_approach)

    stage.narrate("Someone fixes it and starts agent-3. We skip the cooldown, so its call is the probe:")
    await api.call(stage.bus, END_COOLDOWN, EarlyProbe("parse_weather"))
    stage.write("weather.py", _SKILL.format(key="current"))
    third = await stage.python("forecaster.py", node="agent-3")
    await stage.hear(third)

    async def probe() -> str | None:
        said = await stage.hear(third, "Oslo")
        return None if said.startswith("refused") else said

    stage.quote("agent-3", f"Oslo: {await stage.until(probe, 'the probe')}")
    await stage.until(lambda: circuit_is("closed"), "the circuit to close")
    await api.call(stage.bus, SET_TICKET, SetStatus(ticket.ticket_id, "resolved", "fixed by hand"))
    stage.narrate("The probe succeeded, so the circuit is closed for everyone.")
