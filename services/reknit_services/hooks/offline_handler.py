"""Handling a hook with no worker: calls are redacted and spooled, and only a new artifact is refused."""

from reknit.client import skill_files, spool
from reknit.model.scrub import scrub
from reknit.util import names, paths, times
from reknit_services.hooks import (
    codex_transcripts,
    event_spool,
    evolve_guards,
    projects,
    proxied_calls,
    skill_calls,
    user_prompts,
)
from reknit_services.hooks.projects import Project
from reknit_services.hooks.rules import conversation, payloads
from reknit_services.hooks.rules.payloads import Payload


def answer(payload: Payload) -> bytes:
    project = projects.find(payload.cwd, paths.workspace())
    role, node = project.role(payload), payload.node
    match payload.hook_event_name:
        case event if event in payloads.BEFORE_A_TOOL:
            if refused := evolve_guards.before(payload, project, bus_is_up=False):
                return payloads.refusal(payload, refused.reason)
        case "UserPromptSubmit" | "OwnerMessage":
            has_model = bool(project.settings.model.name)
            return payloads.with_notice(
                b"",
                user_prompts.record_corrections(payload, project, project.redactor, {}, has_model=has_model),
            )
        case "PostToolUse" | "PostToolUseFailure":
            if gaps := conversation.gaps(payload, payload.error, project.redactor):
                event_spool.put(gaps)
            elif lines := _calls(payload, project):
                spool.Spool(paths.home()).append(lines)
        case event if event in payloads.BOUNDARIES:
            event_spool.put(conversation.reflection(payload, role, node))
    return b""


def _calls(payload: Payload, project: Project) -> list[spool.Line]:
    lines = []
    for use in skill_calls.find(payload, project):
        if (payload.mode or project.settings.for_skill(use.skill).mode) == "off":
            continue
        if proxied_calls.take_receipt(use.skill, use.arguments, times.now() - payload.duration_ms / 1000):
            continue
        if call := skill_calls.call(use, codex_transcripts.result(payload), payload, project.redactor):
            call.ts, call.duration_ms, call.node = times.now(), payload.duration_ms, payload.node
            call.project, call.env = project.labels(payload)
            call.producer, call.seq = names.new_id(), 1
            call.version = skill_files.version(use.path) if use.path else None
            scrub(call, project.redactor, keep_input=project.settings.for_skill(use.skill).capture_inputs)
            lines.append(spool.line(use.skill, call))
    return lines
