"""The real Claude Code, Codex and OpenClaw, each with a scratch home, talking only to a scripted model."""

import asyncio
import json
import os
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from support.processes import REKNIT

CRASHING_SERVER = """
from mcp.server import MCPServer

server = MCPServer("demo")

@server.tool()
def crash() -> str:
    return {}["data"]

server.run()
"""


class Runtime:
    def __init__(self, model, workspace, scratch):
        assert shutil.which(self.program), f"{self.program} is not on the PATH"
        self.model, self.workspace, self.home = model, workspace, scratch / self.name
        self.home.mkdir()
        (self.home / "server.py").write_text(CRASHING_SERVER)
        self.server = {"command": sys.executable, "args": [str(self.home / "server.py")]}
        self.env = {name: os.environ[name] for name in ("PATH", "REKNIT_HOME")}
        self.env |= {"HOME": str(self.home), "DO_NOT_TRACK": "1", "REKNIT_HOOK_SECONDS": "4"}
        self.configure()

    def load(self, path):
        """The step by which the model loads a skill."""
        return self.shell(f"cat {path}")

    async def run(self, *command):
        done = await asyncio.to_thread(
            subprocess.run,
            command,
            cwd=self.workspace,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=150,
        )
        print(done.stdout[-3000:], done.stderr[-3000:])
        assert done.returncode == 0

    async def install(self, *flags):
        await self.run(*REKNIT, "install", self.name, *flags)

    async def converse(self, prompt, *steps, resume=False):
        """What the model had been sent when it chose each step, and at the end. A text is a shell line."""
        self.model.script.extend(self.shell(step) if isinstance(step, str) else step for step in steps)
        before = len(self.model.requests)
        await self.run(*self.command(prompt, resume))
        assert not self.model.script
        return [json.dumps(each.get("messages") or each["input"]) for each in self.model.requests[before:]]

    def write(self, name, text):
        Path(self.home, name).parent.mkdir(exist_ok=True)
        Path(self.home, name).write_text(text)


class ClaudeCode(Runtime):
    name, program = "claude-code", "claude"
    crash = "mcp__demo__crash", {}
    ghost = "Agent", {"description": "Haunt", "prompt": "Haunt", "subagent_type": "ghost"}

    def configure(self):
        self.env |= {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "scripted"}
        self.env |= {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_AUTOUPDATER": "1"}

    def command(self, prompt, resume):
        servers = json.dumps({"mcpServers": {"demo": self.server}})
        tools = "Bash,Write,Agent,Skill,mcp__demo__crash"
        mode = "--permission-mode", "acceptEdits", *["--continue"] * resume
        return "claude", "-p", prompt, *mode, "--allowedTools", tools, "--mcp-config", servers

    def shell(self, line):
        return "Bash", {"command": line}

    def load(self, path):
        return "Skill", {"skill": Path(path).parent.name}

    def create(self, path):
        return "Write", {"file_path": str(self.workspace / path), "content": "new"}


class Codex(Runtime):
    name = program = "codex"
    sandbox = "-s", "danger-full-access"
    crash = "mcp__demo.crash", {}
    ghost = "multi_agent_v1.spawn_agent", {"message": "Haunt", "agent_type": "ghost"}

    def configure(self):
        self.write(
            ".codex/config.toml",
            f"""
            model = "scripted"
            model_provider = "scripted"
            check_for_update_on_startup = false
            analytics.enabled = false
            features.plugins = false
            [model_providers.scripted]
            name = "scripted"
            base_url = "{self.model.url}/v1"
            [mcp_servers.demo]
            command = {json.dumps(self.server["command"])}
            args = {json.dumps(self.server["args"])}
            required = true
            default_tools_approval_mode = "approve"
            """,
        )

    def command(self, prompt, resume):
        """A person would trust the hooks by hand. These are the test's own, in its own home."""
        trust = "--dangerously-bypass-hook-trust"
        again = ["resume", "--last"] * resume
        return "codex", "exec", "--skip-git-repo-check", trust, *self.sandbox, *again, prompt

    def shell(self, line):
        return "exec_command", {"cmd": line, "login": False}

    def create(self, path):
        return self.shell(
            f"apply_patch <<'END'\n*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\nEND"
        )


class OpenClaw(Runtime):
    name = program = "openclaw"
    crash = "demo__crash", {}
    ghost = "sessions_spawn", {"task": "Haunt", "agentId": "ghost"}

    def configure(self):
        provider = {"baseUrl": self.model.url, "apiKey": "scripted", "api": "anthropic-messages"}
        defaults = {
            "workspace": str(self.workspace),
            "skipBootstrap": True,
            "subagents": {"allowAgents": ["*"]},
        }
        settings = {
            "update": {"checkOnStart": False},
            "models": {"providers": {"scripted": provider | {"models": [{"id": "one", "name": "one"}]}}},
            "agents": {"defaults": defaults | {"model": "scripted/one"}},
            "mcp": {"servers": {"demo": self.server}},
            "tools": {"toolSearch": False},
        }
        self.write(".openclaw/openclaw.json", json.dumps(settings))

    def command(self, prompt, resume):
        self.session = self.session if resume else str(uuid.uuid4())
        return "openclaw", "agent", "--local", "--session-id", self.session, "--message", prompt

    def shell(self, line):
        return "exec", {"command": line}

    def load(self, path):
        return "read", {"path": path}

    def create(self, path):
        return "write", {"path": path, "content": "new"}
