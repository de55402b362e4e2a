"""Opt-in: `tests/run -m runtimes`, with `claude` on the PATH."""

import pytest

from support.evolutions import Driver
from support.runtimes import ClaudeCode
from support.scripted_model import ScriptedModel
from support.web import Web, pages_about

pytestmark = [pytest.mark.runtimes, pytest.mark.timeout(600)]


async def test_claude_code_spawns_an_evolved_agent_and_lists_an_evolved_skill(fleet, workspace, tmp_path):
    with Web(pages_about("ledger invoices")) as web:
        await fleet.start("evolve", "research", research=web.settings)
        assert (await Driver(fleet).through(web, "agent")).success
        assert (await Driver(fleet).through(web, "skill", need="Prune climbing roses")).success
    model = ScriptedModel()
    spawn = "Agent", {"description": "Reconcile", "prompt": "Go", "subagent_type": "ledger-reconciler"}
    try:
        await ClaudeCode(model, workspace, tmp_path).converse("Close the month", spawn)
    finally:
        model.close()
    assert any("Task Progress Protocol" in str(request["system"]) for request in model.requests)
    assert "Prune climbing roses" in str(model.requests[0])
