"""The metrics, and the dashboard and alert rules that read them."""

import json
import re
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from support.calls import bug, ok, outage, send
from support.console import agents_client
from support.waiting import eventually

ROOT = Path(__file__).parents[2]
FOLDER = ROOT / "deploy/monitoring"


@pytest.fixture
async def samples(fleet):
    async def scraped():
        families = text_string_to_metric_families((await web.get("/metrics")).text)
        found = [it for family in families for it in family.samples]
        return {"reknit_tokens_today", "reknit_orders"} <= {it.name for it in found} and found

    async with agents_client(fleet, "costs") as web:
        await send(fleet, ok(count=90, duration_ms=3), ok(count=10, duration_ms=900), skill="fetch")
        await send(fleet, outage(), bug(expected=True), bug(refused=True, count=4), skill="fetch")
        await send(fleet, *[bug()] * 5)
        await fleet.publish(
            "reknit.report.a", {"orderId": "1", "status": "completed", "cost": 2, "input_tokens": 7}
        )
        await fleet.settle()
        return await eventually(scraped)


async def test_metrics_cover_latency_faults_cost_and_circuits(samples):
    found = {(it.name.removeprefix("reknit_"), *sorted(it.labels.values())): it.value for it in samples}
    expected = {
        ("call_duration_seconds_bucket", "0.002"): 0,
        ("call_duration_seconds_bucket", "0.004"): 90,
        ("skill_call_duration_seconds_bucket", "1.024", "fetch"): 100,
        ("call_duration_seconds_sum",): 9.27,
        ("failures_last_hour", "skill"): 5,
        ("failures_last_hour", "dependency"): 1,
        ("skill_failures_last_hour", "caller", "fetch"): 1,
        ("errors", "new"): 2,
        ("refused_calls_total",): 4,
        ("open_circuits", "fleet"): 1,
        ("skill_quarantined", "parse"): 1,
        ("cost_today", "reports"): 2,
        ("tokens_today", "input", "reports"): 7,
    }
    assert {key: found[key] for key in expected} == expected
    documented = set(re.findall(r"`(reknit_\w+)`", (ROOT / "docs/reference/console.md").read_text()))
    assert {re.sub("_(bucket|count|sum)$", "", it.name) for it in samples} == documented


async def test_the_dashboard_and_the_alerts_name_only_real_metrics_and_labels(samples):
    (group,) = yaml.safe_load((FOLDER / "alerts.yml").read_text())["groups"]
    panels = json.loads((FOLDER / "dashboard.json").read_text())["panels"]
    uses = [(it["expr"], it["annotations"]["summary"]) for it in group["rules"] if "up{" not in it["expr"]]
    uses += [(it["expr"], it.get("legendFormat", "")) for panel in panels for it in panel["targets"]]
    assert len(uses) > 20
    for query, text in uses:
        metrics = re.findall(r"(reknit_\w+)(?:\{(.*?)\})?", query)
        assert metrics, query
        grouped = [it for names in re.findall(r"by \((.*?)\)", query) for it in names.split(", ")]
        named = {*grouped, *re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", text)}
        for name, matchers in metrics:
            own = [it.labels for it in samples if it.name == name]
            assert own and named <= own[0].keys(), (query, name)
            for label, values in re.findall(r'(\w+)[!=]~?=?"(.*?)"', matchers):
                assert set(values.split("|")) <= {it[label] for it in own}, query
