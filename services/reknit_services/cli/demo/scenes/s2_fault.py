"""A caller that keeps getting an argument wrong leaves the tool in service, and opens no ticket."""

from reknit.bus import api
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit_services.cli.demo.stage import Demo

TITLE = "A confused caller leaves a healthy tool in service"

_AGENT = r"""
    import re
    import sys

    from reknit import SkillMonitor, monitor_skill

    monitor = SkillMonitor()


    @monitor_skill(monitor)
    def book_room(day):
        if not re.fullmatch(r"\d\d\.\d\d\.\d{4}", day):
            raise ValueError(f"day {day!r} must be DD.MM.YYYY")
        return f"booked for {day}"


    for day in sys.stdin:
        try:
            outcome = book_room(day.strip())
        except Exception as error:
            outcome = " | ".join([str(error), *getattr(error, "__notes__", [])])
        monitor.flush()
        print(outcome)
"""


async def play(stage: Demo) -> None:
    stage.write("booker.py", _AGENT)
    confused, other = [await stage.python("booker.py", node=node) for node in ("agent-1", "agent-2")]

    stage.narrate("book_room has never succeeded, and agent-1 fails six times in a row:")
    for day in ("3 March", "March 3rd", "2027-03-03", "03/03/2027", "next Wednesday", "next Wednesday"):
        stage.quote("agent-1", await stage.hear(confused, day))

    health = await api.call(stage.bus, HEALTH, WhichSkill("book_room"))
    tickets = await api.call(stage.bus, LIST_TICKETS, TicketQuery("book_room"))
    stage.expect(health.status == "healthy" and not tickets, "a healthy tool and no ticket")
    error = health.errors[0]
    stage.narrate(f"That is the {error.fault}'s fault: {error.fault_reason}. Nobody is refused:")
    for name, agent in (("agent-2", other), ("agent-1", confused)):
        stage.quote(name, said := await stage.hear(agent, "03.03.2027"))
        stage.expect(said.startswith("booked"), f"{name} to get through")
