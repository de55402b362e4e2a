"""The MCP tools for lessons, skills, tickets and orders. None approves or speaks for a person.

The docstrings are the descriptions that the model reads.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from reknit import limits, settings
from reknit.bus import Missing
from reknit.client.orders import Orders
from reknit.diagnosis import Redactor
from reknit.errors import NotFound
from reknit.lessons import briefing, semantic
from reknit.model.health import HEALTH
from reknit.model.ledger import WhichSkill
from reknit.model.lessons import LESSONS, Lesson
from reknit.model.orders import OrderView
from reknit.model.outcomes import NODE_REPORTS, Outcome, Report
from reknit.model.scrub import shortener
from reknit.model.ticket_markdown import describe
from reknit.model.tickets import LIST_TICKETS, SHOW_TICKET, OfTicket, TicketQuery
from reknit.settings import Settings
from reknit.store.table import Store
from reknit.util import codec, names, paths, times
from reknit.util.text import one_line
from reknit_services.tools.target import Target

_LISTED = 50
_LONGEST_WAIT = 300


@dataclass(frozen=True)
class Tools:
    where: Target
    role: str | None

    async def read_lessons(self, task: str = "", role: str | None = None) -> str:
        """The fleet's standing rules, and the lessons most relevant to a task. Call it before you start."""
        lessons: list[Lesson] = []
        async with await self.where.connect() as bus:
            with suppress(Missing):  # the lessons worker has never run
                lessons = list(filter(self.where.labels.may_see, await Store(bus, LESSONS).scan()))
        own = self._settings().lessons
        model = semantic.index_for(own.embeddings, self.where.folder)
        choose = partial(briefing.choose, role=self._role(role), node=paths.node(), now=times.now())
        chosen = await asyncio.to_thread(choose, lessons, task, index=model, timeout=10)
        return briefing.render(chosen, own.budget)[0] or "There are no lessons yet."

    async def report_outcome(
        self,
        task: str,
        status: Outcome,
        error: str | None = None,
        note: str | None = None,
        role: str | None = None,
        order_id: str | None = None,
    ) -> object:
        """Say how a task went, so that other agents learn from it.

        `error` is the error of a failure, or the reason for a refusal. `note` is one sentence on what you
        would do differently. Give `order_id` only if the task came to you as an order.
        """
        fit = shortener(Redactor(self._settings().redaction.patterns))
        said = {"payload": task, "reason" if status == "refused" else "error": error, "note": note}
        fields = {name: text and fit(text, limits.TRACEBACK_BYTES) for name, text in said.items()}
        fields |= {"orderId": order_id or names.new_id(), "status": status, "role": self._role(role)}
        body, subject = codec.encode(codec.convert(fields, Report)), NODE_REPORTS.subject(paths.node())
        async with await self.where.connect() as bus:
            await bus.store(subject, body, headers={"Nats-Msg-Id": names.new_id()})
        return {"orderId": fields["orderId"], "status": status}

    async def check_skill(self, skill: str) -> object:
        """Whether a skill is healthy, degraded or quarantined, and whether it can be used here now."""
        which = WhichSkill(names.check(skill), **self.where.labels._asdict())
        try:
            health = await self.where.ask(HEALTH, which)
        except NotFound:
            return {"skill": skill, "status": "never called", "usable": True}
        return {
            "skill": skill,
            "status": health.status,
            "usable": health.observing or not health.circuit.blocks(paths.node(), times.now()),
            "quarantine": circuit.reason if (circuit := health.circuit.on(paths.node())) else None,
            "total_calls": health.total_calls,
            "total_failures": health.total_failures,
            "open_tickets": health.open_tickets,
            "errors": [one_line(f"{it.error_type}: {it.error_message}") for it in health.errors[:5]],
        }

    async def list_tickets(self, skill: str | None = None) -> object:
        """The 50 most urgent pending repair tickets, of one skill or of all."""
        query = TicketQuery(skill, **self.where.labels._asdict(), own=True)
        return [
            {
                "ticket_id": it.ticket_id,
                "priority": it.priority,
                "status": it.status,
                "skill": it.skill_name,
                "count": it.occurrence_count,
                "error": one_line(f"{it.error_type}: {it.error_message}"),
            }
            for it in (await self.where.ask(LIST_TICKETS, query))[:_LISTED]
        ]

    async def read_ticket(self, ticket_id: str) -> str:
        """One repair ticket, with its failing inputs, traceback and source."""
        ticket = await self.where.ask(SHOW_TICKET, OfTicket(ticket_id))
        if not self.where.labels.may_see(ticket):
            raise NotFound(f"{ticket_id} belongs to another project or environment")
        return describe(ticket)

    async def submit_order(self, task: str, role: str, wait_seconds: float = 0) -> object:
        """Hand a task to another agent of the fleet, by role. It is retried and escalated if it fails."""
        async with Orders(self.where.url) as orders:
            order = await orders.submit(task, role=role)
        return await self.read_order(order.orderId, wait_seconds)

    async def read_order(self, order_id: str, wait_seconds: float = 0) -> object:
        """An order's status and result, after waiting up to `wait_seconds` (at most 300) for it to end."""
        async with Orders(self.where.url) as orders:
            if wait_seconds > 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(orders.wait(order_id), min(wait_seconds, _LONGEST_WAIT))
            return _summary(await orders.get(order_id))

    def _role(self, given: str | None) -> str | None:
        role = given or self.role or self._settings().hooks.role
        return role and names.check(role)

    def _settings(self) -> Settings:
        return settings.load(self.where.folder)


def _summary(order: OrderView) -> object:
    attempts = [{"nodeId": it.nodeId, "outcome": it.outcome, "error": it.error} for it in order.attempts]
    return {"orderId": order.orderId, "status": order.status, "result": order.result, "attempts": attempts}
