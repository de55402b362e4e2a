// Turns OpenClaw's events into payloads for `reknit-hook`, which decides everything.
// Whatever goes wrong here, the tool runs: OpenClaw would block it if a handler threw or hung.
import { execFile, spawnSync } from "node:child_process";
import { resolve } from "node:path";

const TIMEOUT_MS = 5000;
const SHUTDOWN_MS = 15000; // on its way out, OpenClaw kills its commands before a plugin hears of it
const REMEMBERED = 1000;
const COMPLETION = /Exec (?:completed|failed) \(([\w-]{1,8}), code (-?\d+)\)(?: :: (.*))?/g;

/** A tool call under the name and with the arguments that Claude Code would give it, if it matters. */
function translate(name, params) {
  const file_path = params.path ?? params.file_path;
  if (name === "exec") return ["Bash", { command: params.command, run_in_background: params.background || undefined }];
  if (name === "read") return /(^|\/)SKILL\.md$/.test(file_path) ? ["Read", { file_path }] : [];
  if (name === "write") return ["Write", { file_path, content: params.content }];
  if (name === "edit") return ["Edit", { file_path }];
  if (name === "apply_patch") return [name, { command: params.input }];
  if (name === "sessions_spawn") return ["Agent", { subagent_type: params.agentId, description: params.label, prompt: params.task }];
  return name.includes("__") ? [name.startsWith("mcp__") ? name : `mcp__${name}`, params] : [];
}

/** The fields of the hook that follows a tool. */
function ending(tool, result, error) {
  const details = result?.details ?? {};
  const text = typeof result === "string" ? result : (result?.content ?? []).map((part) => part.text ?? "").join("\n");
  const failure = (error) => ({ hook_event_name: "PostToolUseFailure", error: String(error) });
  const success = (tool_response) => ({ hook_event_name: "PostToolUse", tool_response });
  // With its Codex harness, OpenClaw gives only the output.
  if (typeof result === "string" && tool !== "Agent" && !error) return success(result);
  if (tool === "Bash") {
    const output = details.aggregated ?? text;
    if (typeof result === "string") return success(`${result}\n${error}`);
    if (details.timedOut) return success({ stdout: output, timedOutAfterMs: details.durationMs || 1 });
    if (!Number.isInteger(details.exitCode) || details.exitReason === "manual-cancel") return success({ interrupted: true });
    return details.exitCode ? failure(`Exit code ${details.exitCode}\n${output}`) : success({ stdout: output });
  }
  if (details.status === "blocked" || /\baborted\b/i.test(error ?? "")) return success({ interrupted: true });
  if (error || ["error", "forbidden"].includes(details.status)) return failure(details.error ?? error ?? text);
  return success(tool === "Agent" ? { interrupted: true } : { text }); // no verdict: `subagent_ended` has it
}

function isAlive(pid) {
  try {
    return process.kill(pid, 0);
  } catch {
    return false;
  }
}

function remember(map, key, value) {
  map.set(key, value);
  if (map.size > REMEMBERED) map.delete(map.keys().next().value);
}

// OpenClaw loads this file more than once in a process, and calls the copies for different events.
const { turns, running, background } = (globalThis[Symbol.for("reknit")] ??= {
  turns: new Map(), // by session: its folder, and what was last said in it
  running: new Map(), // by tool call
  background: new Map(), // by OpenClaw's id for the process: commands whose result is still to come
});

export default {
  id: "reknit",
  name: "reknit",
  register(api) {
    const [program, ...flags] = api.pluginConfig?.command ?? ["reknit-hook", "openclaw"];

    const ask = (ctx, fields) =>
      new Promise((done) => {
        const session_id = ctx.sessionKey ?? ctx.sessionId;
        const payload = JSON.stringify({ session_id, cwd: turns.get(session_id)?.cwd, ...fields });
        const child = execFile(program, flags, { timeout: TIMEOUT_MS }, (_error, reply) => {
          try {
            const { hookSpecificOutput, systemMessage } = JSON.parse(reply);
            done({ ...hookSpecificOutput, systemMessage });
          } catch {
            done({});
          }
        });
        child.stdin.on("error", () => {}).end(payload);
      });

    const harmless = (handler) => async (event, ctx) => {
      try {
        return await handler(event, ctx ?? {});
      } catch (error) {
        api.logger?.warn(`reknit: ${error}`);
      }
    };
    const on = (name, handler) => api.on(name, harmless(handler));

    /** Take a command out of the background, and give the fields of the hook that follows it. */
    const settled = (id, details) => {
      const { call, began } = background.get(id);
      background.delete(id);
      const durationMs = Date.now() - began;
      return { ...call, duration_ms: durationMs, ...ending("Bash", { details: { ...details, durationMs } }) };
    };

    /** A `process` call may bring a command's result. One that the agent gives up on has timed out. */
    const follow = ({ action, sessionId }, { details = {} } = {}, ctx) => {
      if (!background.has(sessionId) || details.status === "running") return {};
      const isKilled = ["kill", "remove"].includes(action) && details.status === "completed" && background.get(sessionId).wasAlive;
      if (isKilled) return ask(ctx, settled(sessionId, { timedOut: true }));
      const isOver = Number.isInteger(details.exitCode) || details.exitReason || details.timedOut;
      return isOver ? ask(ctx, settled(sessionId, { aggregated: details.output, ...details })) : {};
    };

    /** The hooks for commands that still run when their session, or OpenClaw, ends. */
    const abandoned = (session) =>
      [...background]
        .filter(([, { call }]) => (session ?? call.session_id) === call.session_id)
        .filter(([, { pid, seenAlive }]) => isAlive(pid) || (!session && Date.now() - seenAlive < SHUTDOWN_MS))
        .map(([id]) => settled(id, { timedOut: true }));

    if (!background.hasExitHandler) {
      background.hasExitHandler = true;
      process.prependListener("exit", () => {
        for (const fields of abandoned()) spawnSync(program, flags, { input: JSON.stringify(fields), timeout: TIMEOUT_MS });
      });
    }

    const finish = async ({ toolCallId, result, error, durationMs }, ctx) => {
      const call = running.get(toolCallId);
      if (!running.delete(toolCallId)) return {};
      if (call.process) return follow(call.process, result, ctx);
      const { status, sessionId, pid, startedAt } = result?.details ?? {};
      if (call.tool_name === "Bash" && status === "running") {
        remember(background, sessionId, { call, pid, began: startedAt ?? Date.now() - (durationMs ?? 0) });
        return {};
      }
      return ask(ctx, { ...call, duration_ms: durationMs, ...ending(call.tool_name, result, error) });
    };

    on("before_prompt_build", async (event, ctx) => {
      const prompt = event.currentUserMessage ?? event.prompt;
      remember(turns, ctx.sessionKey ?? ctx.sessionId, { cwd: ctx.workspaceDir, prompt });
      for (const [, start, code, aggregated = ""] of (event.prompt ?? "").matchAll(COMPLETION)) {
        const ids = [...background.keys()].filter((id) => id.slice(0, 8) === start);
        if (ids.length === 1) await ask(ctx, settled(ids[0], { exitCode: Number(code), aggregated }));
      }
      const reply = await ask(ctx, { hook_event_name: "UserPromptSubmit", prompt, automated: true });
      return reply.additionalContext && { appendContext: reply.additionalContext };
    });

    on("before_agent_run", async (event, ctx) => {
      const isRelayed = ctx.inputProvenance && ctx.inputProvenance.kind !== "external_user";
      const isOwner = event.senderIsOwner && ctx.trigger === "user" && !isRelayed;
      const turn = turns.get(ctx.sessionKey ?? ctx.sessionId) ?? {};
      if (isOwner) turn.notice = (await ask(ctx, { hook_event_name: "OwnerMessage", prompt: turn.prompt })).systemMessage;
      if (turn.notice) api.logger?.warn(turn.notice);
      return { outcome: "pass" };
    });

    // The owner is told of a new rule below the agent's reply.
    on("message_sending", async ({ content }, ctx) => {
      const turn = turns.get(ctx.sessionKey);
      if (!turn?.notice) return;
      const { notice } = turn;
      turn.notice = undefined;
      return { content: `${content}\n\n${notice}` };
    });

    on("before_tool_call", async ({ toolName, params, toolCallId }, ctx) => {
      if (toolName === "process" && background.has(params.sessionId)) {
        const command = background.get(params.sessionId);
        command.wasAlive = params.action === "kill" || isAlive(command.pid); // `remove` also takes a finished one
        return remember(running, toolCallId, { process: params });
      }
      const [tool_name, tool_input] = translate(toolName, params);
      if (!tool_name) return;
      const session_id = ctx.sessionKey ?? ctx.sessionId;
      const cwd = resolve(turns.get(session_id)?.cwd ?? ".", (toolName === "exec" && params.workdir) || ".");
      const call = { session_id, cwd, tool_name, tool_input, tool_use_id: toolCallId };
      const reply = await ask(ctx, { hook_event_name: "PreToolUse", ...call });
      if (reply.permissionDecision === "deny") return { block: true, blockReason: reply.permissionDecisionReason };
      remember(running, toolCallId, call);
    });

    // Middleware can add to what the model reads. `after_tool_call` reports the calls that it does not see.
    const addLessons = harmless(async (event, ctx) => {
      const error = event.isError ? (event.result?.content?.[0]?.text ?? "failed") : undefined;
      const { additionalContext: text } = await finish({ ...event, error }, ctx);
      return text && { result: { ...event.result, content: [...event.result.content, { type: "text", text }] } };
    });
    api.registerAgentToolResultMiddleware?.(addLessons, { runtimes: ["openclaw"] });
    on("after_tool_call", async (event, ctx) => void (await finish(event, ctx)));

    on("subagent_ended", async ({ targetSessionKey, outcome, error }) => {
      if (!["ok", "error", "timeout"].includes(outcome)) return;
      const agent = targetSessionKey.split(":")[1];
      const tool_input = { subagent_type: agent === "main" ? undefined : agent };
      const how = outcome === "ok" ? { hook_event_name: "PostToolUse" } : ending("Agent", {}, error ?? outcome);
      await ask({ sessionKey: targetSessionKey }, { tool_name: "Agent", tool_input, ...how });
    });

    on("session_end", async (_event, ctx) => {
      for (const fields of abandoned(ctx.sessionKey ?? ctx.sessionId ?? "")) await ask(ctx, fields);
      await ask(ctx, { hook_event_name: "SessionEnd" });
    });

    on("agent_end", async (_event, ctx) => {
      for (const command of background.values()) command.seenAlive = isAlive(command.pid) ? Date.now() : 0;
      await ask(ctx, { hook_event_name: "Stop" });
    });

    on("before_compaction", async (_event, ctx) => void (await ask(ctx, { hook_event_name: "PreCompact" })));
  },
};
