"""A broken skill is quarantined for the whole fleet, gets one ticket, and is let back once it works."""

from reknit.bus import api
from reknit.model.circuits import END_COOLDOWN, EarlyProbe
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.tickets import LIST_TICKETS, SET_TICKET, SetStatus, TicketQuery
from reknit_services.cli.demo.harness import Demo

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


async def play(demo: Demo) -> None:
    demo.write("weather.py", _SKILL.format(key="data"))
    demo.write("forecaster.py", _AGENT)
    first, second = [await demo.python("forecaster.py", node=node) for node in ("agent-1", "agent-2")]
    for agent in (first, second):
        await demo.read_line(agent)

    async def circuit_is(state: str) -> bool:
        return (await api.call(demo.bus, HEALTH, WhichSkill("parse_weather"))).circuit.state == state

    demo.narrate("Two agents share parse_weather. Its API has changed, and agent-1 finds out:")
    for city in ("Oslo", "Lima", "Pune", "Graz", "Kobe"):
        demo.quote("agent-1", f"{city}: {await demo.read_line(first, city)}")
    await demo.until(lambda: circuit_is("open"), "the quarantine")

    demo.narrate("agent-2 has never called it, and is spared the attempt:")
    demo.quote("agent-2", refusal := await demo.read_line(second, "Oslo"))
    demo.expect(refusal.startswith("refused"), "agent-2 to be refused")

    tickets = await api.call(demo.bus, LIST_TICKETS, TicketQuery("parse_weather"))
    demo.expect(len(tickets) == 1, "one ticket")
    demo.narrate("The five failures made one ticket, with the inputs, the traceback and the source:")
    ticket = tickets[0]
    demo.quote(ticket.ticket_id, f"{ticket.priority}: {ticket.error_type}: {ticket.error_message}")
    demo.quote(ticket.ticket_id, f"input: {ticket.failing_input}")
    demo.quote(ticket.ticket_id, ticket.suggested_fix_approach)

    demo.narrate("Someone fixes it and starts agent-3. We skip the cooldown, so its call is the probe:")
    await api.call(demo.bus, END_COOLDOWN, EarlyProbe("parse_weather"))
    demo.write("weather.py", _SKILL.format(key="current"))
    third = await demo.python("forecaster.py", node="agent-3")
    await demo.read_line(third)

    async def probe() -> str | None:
        line = await demo.read_line(third, "Oslo")
        return None if line.startswith("refused") else line

    demo.quote("agent-3", f"Oslo: {await demo.until(probe, 'the probe')}")
    await demo.until(lambda: circuit_is("closed"), "the circuit to close")
    await api.call(demo.bus, SET_TICKET, SetStatus(ticket.ticket_id, "resolved", "fixed by hand"))
    demo.narrate("The probe succeeded, so the circuit is closed for everyone.")
