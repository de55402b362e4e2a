// Turns OpenClaw's events into payloads for `reknit-hook`, which decides everything.
// Whatever goes wrong here, the tool runs: OpenClaw would block it if a handler threw or hung.
import { execFile } from "node:child_process";
import { resolve } from "node:path";

const PATIENCE_MS = 5000;
const REMEMBERED = 1000;

/** A tool call under the name and with the arguments that Claude Code would give it, if it matters. */
function translate(name, params) {
  const file_path = params.path ?? params.file_path;
  if (name === "exec") return ["Bash", { command: params.command }];
  if (name === "write") return ["Write", { file_path, content: params.content }];
  if (name === "edit") return ["Edit", { file_path }];
  if (name === "apply_patch") return [name, { command: params.input }];
  if (name === "sessions_spawn") return ["Agent", { subagent_type: params.agentId, description: params.label, prompt: params.task }];
  return name.includes("__") ? [name.startsWith("mcp__") ? name : `mcp__${name}`, params] : [];
}

/** The fields of the hook that follows a tool. */
function ending(tool, result, error) {
  const details = result?.details ?? {};
  const text = (result?.content ?? []).map((part) => part.text ?? "").join("\n");
  const failure = (error) => ({ hook_event_name: "PostToolUseFailure", error: String(error) });
  const success = (tool_response) => ({ hook_event_name: "PostToolUse", tool_response });
  if (tool === "Bash") {
    const output = details.aggregated ?? text;
    if (!Number.isInteger(details.exitCode)) return success({ interrupted: true });
    return details.exitCode ? failure(`Exit code ${details.exitCode}\n${output}`) : success({ stdout: output });
  }
  if (details.status === "blocked" || /\baborted\b/i.test(error ?? "")) return success({ interrupted: true });
  if (error || ["error", "forbidden"].includes(details.status)) return failure(details.error ?? error ?? text);
  return success(tool === "Agent" ? { interrupted: true } : {}); // no verdict: `subagent_ended` has it
}

function remember(map, key, value) {
  map.set(key, value);
  if (map.size > REMEMBERED) map.delete(map.keys().next().value);
}

// OpenClaw loads this file more than once in a process, and calls the copies for different events.
const { turns, running } = (globalThis[Symbol.for("reknit")] ??= {
  turns: new Map(), // by session: its folder, and what was last said in it
  running: new Map(), // by tool call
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
        const child = execFile(program, flags, { timeout: PATIENCE_MS }, (_error, reply) => {
          try {
            done(JSON.parse(reply).hookSpecificOutput ?? {});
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

    const finish = async ({ toolCallId, result, error, durationMs }, ctx) => {
      const call = running.get(toolCallId);
      if (!running.delete(toolCallId)) return {};
      return ask(ctx, { ...call, duration_ms: durationMs, ...ending(call.tool_name, result, error) });
    };

    on("before_prompt_build", async (event, ctx) => {
      const prompt = event.currentUserMessage ?? event.prompt;
      remember(turns, ctx.sessionKey ?? ctx.sessionId, { cwd: ctx.workspaceDir, prompt });
      const reply = await ask(ctx, { hook_event_name: "UserPromptSubmit", prompt, automated: true });
      return reply.additionalContext && { appendContext: reply.additionalContext };
    });

    on("before_agent_run", async (event, ctx) => {
      const isRelayed = ctx.inputProvenance && ctx.inputProvenance.kind !== "external_user";
      const isOwner = event.senderIsOwner && ctx.trigger === "user" && !isRelayed;
      const prompt = turns.get(ctx.sessionKey ?? ctx.sessionId)?.prompt;
      if (isOwner) await ask(ctx, { hook_event_name: "OwnerMessage", prompt });
      return { outcome: "pass" };
    });

    on("before_tool_call", async ({ toolName, params, toolCallId }, ctx) => {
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

    const boundaries = { agent_end: "Stop", before_compaction: "PreCompact", session_end: "SessionEnd" };
    for (const [name, hook_event_name] of Object.entries(boundaries)) {
      on(name, async (_event, ctx) => void (await ask(ctx, { hook_event_name })));
    }
  },
};
