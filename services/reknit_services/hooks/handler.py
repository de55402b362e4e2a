"""Answering each hook from memory. Only claiming a probe waits for the bus."""

import asyncio
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from reknit.client.call_outcome import CallObserver
from reknit.client.monitor import SkillMonitor
from reknit.client.recorder import RecordedCall
from reknit.diagnosis import Redactor, secrets_in, with_stand_ins
from reknit.errors import SkillQuarantined
from reknit.model.calls import Call
from reknit.model.change import Effect
from reknit.model.lessons import Lesson
from reknit.runtime import Context
from reknit.settings.labels import Labels
from reknit.settings.monitor import Mode, MonitorConfig
from reknit.util import times
from reknit_services.common.lessons import retrieval
from reknit_services.hooks import (
    codex_transcripts,
    event_spool,
    evolve_guards,
    last_seen,
    projects,
    proxied_calls,
    scheduled_prompts,
    skill_calls,
    skill_loads,
    user_prompts,
)
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import conversation, inline_commands, payloads
from reknit_services.hooks.rules.payloads import Payload
from reknit_services.hooks.rules.tool_results import ToolResult
from reknit_services.hooks.skill_calls import SkillUse

_MAX_CONVERSATIONS = 1000
_MAX_RUNNING_TOOLS = 100
_MAX_MONITORS = 64


class StartedCall(NamedTuple):
    use: SkillUse
    observer: CallObserver
    attempt: RecordedCall | None = None

    def abandon(self) -> None:
        if self.attempt and self.attempt.probe:
            self.observer.recorder.circuits.release_probe(self.attempt.caller)


class RunningTool(NamedTuple):
    payload: Payload
    uses: list[StartedCall]
    began: float


@dataclass
class Conversation:
    told: dict[str, set[str]] = field(default_factory=dict)  # by subagent
    running: dict[str, RunningTool] = field(default_factory=dict)  # by tool use
    prompts: int = 0
    failures: dict[str, Call] = field(default_factory=dict)  # by skill, until it works again
    recoveries: dict[str, str] = field(default_factory=dict)

    def succeeded(self, started: StartedCall) -> None:
        skill, arguments = started.use.skill, started.attempt and started.attempt.arguments
        failure = self.failures.pop(skill, None)
        if failure and arguments:
            safe = with_stand_ins(started.observer.recorder.redactor.value(arguments[0]))
            if safe != failure.input_args:
                self.recoveries[skill] = conversation.recovery(skill, failure, safe)


class HookHandler:
    """Answers hooks. Its state is not stored, since losing it only repeats a lesson."""

    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self.lessons: Mapping[str, Lesson] = {}
        self.has_events = asyncio.Event()
        self._conversations: OrderedDict[str, Conversation] = OrderedDict()
        self._monitors: dict[tuple[Project, str, Labels, Mode | None], SkillMonitor] = {}

    async def answer(self, payload: Payload) -> bytes:
        try:
            return await self._answer(payload)
        finally:
            skill_loads.record(payload)  # last, since a prompt corrects the skill that came before it

    async def _answer(self, payload: Payload) -> bytes:
        last_seen.record(payload.runtime)
        scheduled_prompts.record(payload)
        project, session = projects.find(payload.cwd, self.ctx.workspace), self._conversation(payload)
        self._settle_unreported(payload, project, session)
        match payload.hook_event_name:
            case "SessionStart" | "SubagentStart":
                if payload.source in ("compact", "clear"):
                    session.told.clear()
                return await self._brief(payload, project, session)
            case "OwnerMessage":  # OpenClaw says who spoke only after the prompt is built
                return payloads.with_notice(b"", self._record_corrections(payload, project))
            case "UserPromptSubmit":
                session.prompts += 1
                notice = self._record_corrections(payload, project)
                return payloads.with_notice(await self._brief(payload, project, session), notice)
            case event if event in payloads.BEFORE_A_TOOL:
                return await self._before_tool(payload, project, session)
            case "PostToolUse" | "PostToolUseFailure":
                failed = self._settle_inline_commands(payload, project, session)
                return await self._after_tool(failed or payload, project, session)
            case event if event in payloads.BOUNDARIES:
                role, worked = project.role(payload), session.recoveries.values()
                self._send(conversation.reflection(payload, role, payload.node, session.prompts, worked))
                session.told, session.prompts, session.recoveries = {}, 0, {}
        return b""

    async def monitor(self, project: Project, payload: Payload) -> SkillMonitor:
        key = _, node, labels, mode = project, payload.node, project.labels(payload), payload.mode
        if key not in self._monitors:
            if len(self._monitors) >= _MAX_MONITORS:
                self._monitors.clear()
            client = self.ctx.bus.client  # all the servers that it was given, in an order that never changes
            url = ",".join(sorted(it.geturl() for it in {*client.servers} - {*client.discovered_servers}))
            config = MonitorConfig(mode=mode) if mode else None
            created = await asyncio.to_thread(
                SkillMonitor, config, workspace=project.root, url=url, node=node, labels=labels
            )
            self._monitors.setdefault(key, created)
        return self._monitors[key]

    async def _before_tool(self, payload: Payload, project: Project, session: Conversation) -> bytes:
        if refused := evolve_guards.before(payload, project, bus_is_up=True):
            self._send(refused.effects)
            return payloads.refusal(payload, refused.reason)
        monitor, started = await self.monitor(project, payload), []
        try:
            if payload.tool_name == "Skill" and skill_calls.is_a_name(skill := payload.argument("skill")):
                recorder = monitor.observer(skill.rpartition(":")[2] or skill).recorder
                recorder.check(payload.caller)  # loading is no probe
            for use in skill_calls.find(payload, project):
                observer = monitor.observer(use.skill, use.path)
                if proxied_calls.is_running(use.skill):  # the proxy must be the one to claim a probe
                    observer.recorder.check(payload.caller)
                    started.append(StartedCall(use, observer))
                    continue
                with monitor.context(caller=payload.caller):
                    attempt = await observer.begin_async(((), use.arguments))
                if not use.is_replayable:  # so it is no sample of an input that works
                    attempt = RecordedCall(attempt.probe, None, attempt.caller)
                attempt = replace(attempt, secrets=secrets_in(payload.variables))
                started.append(StartedCall(use, observer, attempt))
        except SkillQuarantined as refusal:
            for each in started:
                each.abandon()
            return payloads.refusal(payload, refusal.for_model())
        if started:
            session.running[payload.tool_use_id] = RunningTool(payload, started, times.now())
            if len(session.running) > _MAX_RUNNING_TOOLS:
                del session.running[next(iter(session.running))]
        return b""

    async def _after_tool(self, payload: Payload, project: Project, session: Conversation) -> bytes:
        running = session.running.pop(payload.tool_use_id, None)
        if running is None or running.payload.tool_input != payload.tool_input:
            monitor = await self.monitor(project, payload)
            found = skill_calls.find(payload, project)
            started = [StartedCall(use, monitor.observer(use.skill, use.path)) for use in found]
            running = RunningTool(payload, started, times.now())
        for line in evolve_guards.audit(payload, project):
            self.ctx.log.info(line, runtime=payload.runtime)
        result = codex_transcripts.result(payload)
        failed = self._record(running, result, project, session, payload.duration_ms)
        if not failed and (result.ok is not False or result.is_cut_short):
            return b""
        output = self._redactor(project).text(result.output)
        lessons = conversation.lessons_for_failure(
            self._visible_lessons(payload, project), output, list(failed)
        )
        return self._reply_with_lessons(payload, project, session, lessons, *failed.values())

    def _record(
        self,
        running: RunningTool,
        result: ToolResult,
        project: Project,
        session: Conversation,
        duration_ms: float = 0,
    ) -> dict[str, str | None]:
        """Return the skills that failed, each with a notice if the agent is repeating a mistake."""
        error = result.output if result.ok is False else ""
        if gaps := conversation.gaps(running.payload, error, self._redactor(project)):
            self._send(gaps)
            return {}
        began = times.now() - duration_ms / 1000 if duration_ms else running.began
        failed: dict[str, str | None] = {}
        for each in running.uses:
            call = skill_calls.call(each.use, result, running.payload, self._redactor(project))
            is_proxied = proxied_calls.take_receipt(each.use.skill, each.use.arguments, began)
            if call is None or is_proxied:
                each.abandon()
                failed |= {each.use.skill: None} if call and not call.ok else {}
            elif call.ok:
                each.observer.record_success(each.attempt, began)
                session.succeeded(each)
            else:
                call.version, call.probe = (
                    each.observer.meter.version,
                    bool(each.attempt and each.attempt.probe),
                )
                failed[each.use.skill] = each.observer.recorder.failed(
                    call, began, secrets_in(running.payload.variables)
                )
                session.failures[each.use.skill] = call
        return failed

    def _settle_inline_commands(
        self, load: Payload, project: Project, session: Conversation
    ) -> Payload | None:
        """Record the commands that ran while a skill loaded, but return the hook for one that failed."""
        failed = inline_commands.failure(load)
        loaded = load.hook_event_name == "PostToolUse"
        for id, running in list(session.running.items()):
            if not inline_commands.is_part_of(running.payload, load):
                continue
            if failed and failed.tool_input == running.payload.tool_input:
                failed.tool_use_id = id
            else:
                result = ToolResult(True, exit_code=0) if loaded else ToolResult(None, is_cut_short=True)
                self._record(session.running.pop(id), result, project, session)
        return failed

    def _settle_unreported(self, payload: Payload, project: Project, session: Conversation) -> None:
        """Record the tools that ended with no hook: Codex's failed MCP tools, and any the user declined."""
        turn_is_over = payload.hook_event_name in ("Stop", "SessionEnd")
        for id, running in list(session.running.items()):
            failure = (
                codex_transcripts.unreported_failure(running.payload) if id != payload.tool_use_id else None
            )
            if failure or (turn_is_over and not running.payload.agent_id):
                self._record(
                    session.running.pop(id), failure or ToolResult(None, is_cut_short=True), project, session
                )

    def _record_corrections(self, payload: Payload, project: Project) -> str:
        self.has_events.set()
        has_model = bool(project.settings.model.name or self.ctx.settings.model.name)
        return user_prompts.record_corrections(
            payload, project, self._redactor(project), self.lessons, has_model=has_model
        )

    async def _brief(self, payload: Payload, project: Project, session: Conversation) -> bytes:
        known = self._visible_lessons(payload, project)
        chosen = await retrieval.for_task(self.ctx, payload.prompt, role=None, node=payload.node, among=known)
        return self._reply_with_lessons(payload, project, session, chosen)

    def _visible_lessons(self, payload: Payload, project: Project) -> list[Lesson]:
        lessons = list(filter(project.labels(payload).may_see, self.lessons.values()))
        node, now = payload.node, times.now()
        role = conversation.role_to_brief(payload, project.role(payload), lessons)
        return [lesson for lesson in lessons if lesson.in_force(now) and lesson.applies_to(role, node)]

    def _reply_with_lessons(
        self,
        payload: Payload,
        project: Project,
        session: Conversation,
        lessons: list[Lesson],
        *notices: str | None,
    ) -> bytes:
        told = session.told.setdefault(payload.agent_id, set())
        text = conversation.render_new(lessons, told, self.ctx.settings.lessons.budget)
        hint = evolve_guards.hint(payload, project) or ""
        is_news = hint not in told
        told.add(hint)
        return payloads.context(payload, *notices, text, hint * is_news)

    def _redactor(self, project: Project) -> Redactor:
        return Redactor([*project.settings.redaction.patterns, *self.ctx.settings.redaction.patterns])

    def _send(self, effects: Sequence[Effect]) -> None:
        if effects:
            event_spool.put(effects)
            self.has_events.set()

    def _conversation(self, payload: Payload) -> Conversation:
        session = self._conversations.setdefault(payload.session_id, Conversation())
        self._conversations.move_to_end(payload.session_id)
        if len(self._conversations) > _MAX_CONVERSATIONS:
            self._conversations.popitem(last=False)
        return session
