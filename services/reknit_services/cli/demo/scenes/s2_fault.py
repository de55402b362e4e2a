"""A caller that gets an argument wrong leaves the tool in service, and its correction spares the next."""

from reknit.bus import api
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.tickets import LIST_TICKETS, TicketQuery
from reknit_services.cli.demo.harness import Demo

TITLE = "A confused caller leaves a healthy tool in service, and its correction spares the next"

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
        if day == "describe\n":
            print(f"Book a room. {monitor.usage_notes('book_room')}".strip())
            continue
        try:
            outcome = book_room(day.strip())
        except Exception as error:
            outcome = " | ".join([str(error), *getattr(error, "__notes__", [])])
        monitor.flush()
        print(outcome)
"""


async def play(demo: Demo) -> None:
    demo.write("booker.py", _AGENT)
    confused, other = [await demo.python("booker.py", node=node) for node in ("agent-1", "agent-2")]

    demo.narrate("book_room has never succeeded, and agent-1 fails six times in a row:")
    for day in ("3 March", "March 3rd", "2027-03-03", "03/03/2027", "next Wednesday", "next Wednesday"):
        demo.quote("agent-1", await demo.read_line(confused, day))

    health = await api.call(demo.bus, HEALTH, WhichSkill("book_room"))
    tickets = await api.call(demo.bus, LIST_TICKETS, TicketQuery("book_room"))
    demo.expect(health.status == "healthy" and not tickets, "a healthy tool and no ticket")
    error = health.errors[0]
    demo.narrate(f"That is the {error.fault}'s fault: {error.fault_reason}. Nobody is refused:")
    demo.quote("agent-1", line := await demo.read_line(confused, "03.03.2027"))
    demo.expect(line.startswith("booked"), "agent-1 to get through")

    async def description() -> str | None:
        line = await demo.read_line(other, "describe")
        return line if "DD.MM.YYYY" in line else None

    demo.narrate("The call that worked has become a usage note. agent-2 finds it in the tool's description:")
    demo.quote("agent-2", await demo.until(description, "a usage note"))
    demo.quote("agent-2", line := await demo.read_line(other, "14.04.2027"))
    demo.expect(line.startswith("booked"), "agent-2's first call to work")
