"""Each parser of what coders, web pages and other programs write copes with anything."""

import dataclasses
import json
import zipfile
from contextlib import suppress
from itertools import product

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from reknit.artifacts import file_writes, kinds
from reknit.errors import Rejected
from reknit.model.evolution import Request
from reknit.model.research import Findings
from reknit.settings.builder import Gate
from reknit.settings.evolve import EvolveSettings
from reknit.util import codec
from reknit_services.builder.rules import coder_output, documents
from reknit_services.cli.findings_file import read_findings
from reknit_services.common.artifacts import parser
from reknit_services.common.feedback import detection
from reknit_services.common.sandbox import Outcome
from reknit_services.common.staging import gate_evasion, gates
from reknit_services.common.staging.git import Edit
from reknit_services.evolve.rules import drafts, quality
from reknit_services.hooks import codex_transcripts
from reknit_services.hooks.rules.payloads import Payload
from reknit_services.repair.rules import inputs, special_cases, swallowed_errors
from reknit_services.research.rules import evidence, page_text
from reknit_services.tools.backup import Manifest, verify
from reknit_services.tools.hook_install import plans, runtimes
from support.fuzzing import DEEP, FRONT_MATTER, SCALARS, VALUES, dumped, fuzz, glued, like


def shaped(keys):
    """JSON that nests a format's own keys in any way."""
    key = st.sampled_from(keys.split())
    return st.recursive(
        SCALARS | key,
        lambda it: st.lists(it, max_size=2) | st.dictionaries(key, it, max_size=3),
        max_leaves=6,
    )


@fuzz
@given(FRONT_MATTER.map("gaps: {}".format) | like(Findings).map(json.dumps))
@example("gaps: [2026-13-45]")
@example("gaps: !!bool x")
@example(f"gaps: {DEEP}")
@example('gaps: ["\\ud83d"]')
def test_findings_are_read_or_refused_by_their_file(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "findings.yaml").write_text(text)
    try:
        assert codec.encode(read_findings(path))
    except Rejected as refusal:
        assert "findings.yaml" in str(refusal)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("query: [a]", "findings have queries, .*; not query"),
        ("claims: [{text: a, source: []}]", "claims have text, sources, .*; not source"),
        ("risks: [{text: a, sources: [{url: u, qoute: q}]}]", "sources have url, title, quote; not qoute"),
    ],
)
def test_a_misspelt_key_in_findings_is_named(tmp_path, text, reason):
    (tmp_path / "findings.yaml").write_text(f"gaps:\n{text}")
    with pytest.raises(Rejected, match=reason):
        read_findings(tmp_path / "findings.yaml")


@fuzz
@given(glued("<|>|<p>|</|<![|<!--|<?|&#|&#x|;|<title>|<script>|=|'|You should never retry on every error. "))
@example(f"&#{'9' * 5000};")
def test_what_is_drawn_from_any_page_is_on_it(text):
    page = page_text.read(
        "https://example.com", f"<p>Always retry a request that met an error.</p>{text}", html=True
    )
    for claim in evidence.draw("retry after an error", [page], {}).claims:
        assert claim.text in page.text


EXAMPLES = glued(
    '```python\n|```yaml\n|```json\n|```toml\n|```sh run\n|\n```\n|#!|[|(|a = |\\U99999999|"|## |TODO'
)


@fuzz
@given(st.sampled_from(kinds.KINDS), FRONT_MATTER, EXAMPLES)
@example("skill", "name: a", '```yaml\n"\\U99999999"\n```')
def test_any_draft_gets_a_verdict(kind, front, body):
    draft = f"---\ndescription: Use it when asked, so that it works\n{front}\n---\n{body}"
    verdict = drafts.lock(
        Request(type=kind, name="a", need="To check", id="e", created=0, trigger=""), draft, house_rules=True
    )
    assert verdict.notes
    if kind in kinds.MARKDOWN:
        assert quality.problems(parser.read(kind, draft), [], EvolveSettings())


CODE = glued(
    "try:\n |except Exception:\n |except E:\n |return |x|f(x)|+|(|)|catch {|}|suppress(|/*|#|'|0x|\\"
)


@fuzz
@given(st.sampled_from(["a.py", "a.js", "a.sh"]), CODE)
@example("a.py", "def f():\n return " + "1+" * 900 + "1")
@example("a.py", "x = " + "-" * 100_000 + "1")
@example("a.py", "x = 0x" + "9" * 5000)
def test_code_that_is_unchanged_adds_nothing(path, code):
    edit = Edit(path, code, code)
    baseline = inputs.Baseline(shown=["one", "two"], error="", traceback="")
    assert swallowed_errors.added_handlers(edit) == set()
    assert not special_cases.found([edit], baseline)


@fuzz
@given(dumped(VALUES).map(bytes.decode) | CODE)
@example(DEEP)
def test_any_input_and_result_of_a_replay_is_judged(text):
    baseline = inputs.Baseline(shown=[text], error="", traceback="")
    assert not special_cases.found([], baseline)
    assert swallowed_errors.objection([], [inputs.Answer(value=text)], baseline) is None


@fuzz
@given(shaped("command args argv stdin sh run.sh '"))
def test_a_captured_input_gives_only_words_and_text(args):
    if call := inputs.invocation(["sh", "run.sh"], args):
        assert all(isinstance(it, str) for it in (*call.arguments, call.stdin))


@fuzz
@given(
    st.sampled_from(["package.json", "pyproject.toml"]),
    shaped("scripts test lint jest").map(json.dumps) | glued("[tool]\n|tool = |pytest = |[|{|1|'x'"),
)
@example("package.json", DEEP)
@example("pyproject.toml", f"a = {DEEP}")
def test_any_manifest_has_gates_and_is_guarded(tmp_path_factory, name, text):
    (folder := tmp_path_factory.getbasetemp() / f"with-{name}").mkdir(exist_ok=True)
    (folder / name).write_text(text or " ")
    assert "test" in gates.detect(folder)
    before = '{"scripts": {"test": "jest"}}' if name == "package.json" else "[tool.pytest]\na = 'b'"
    assert gate_evasion.changes_a_gate(Edit(name, before, text), [Gate(command="npm test")], may_add=True)


@fuzz
@given(glued("NEEDS A PERSON|SPEC GAP|NEEDS RESEARCH|:|*|- |No, |never |use |instead of |.|?|'|`|\""))
def test_remarks_and_corrections_stay_short(text):
    remarks = coder_output.remarks(text)
    assert all(len(it) <= 500 for it in (*remarks.gaps, *remarks.questions, remarks.person or ""))
    assert detection.kind_of(text) in (None, "correction", "approval", "rejection")


@fuzz
@given(
    st.sampled_from(["Bash", "spawn_agent", "mcp__a"]), shaped("id status failed output error result text")
)
def test_any_transcript_gives_an_ending(tmp_path_factory, tool, item):
    path = tmp_path_factory.getbasetemp() / "transcript.jsonl"
    records = [item, {"call_id": "id", "item": item, "output": item}]
    path.write_text("\n".join(json.dumps({"payload": it}) for it in records))
    payload = Payload(
        hook_event_name="PostToolUse",
        runtime="codex",
        tool_name=tool,
        tool_use_id="id",
        transcript_path=str(path),
    )
    assert isinstance(codex_transcripts.result(payload).output, str)
    assert (failure := codex_transcripts.unreported_failure(payload)) is None or failure.ok is False


@fuzz
@given(
    st.sampled_from(["claude-code", "openclaw"]),
    st.dictionaries(
        st.sampled_from(["hooks", "plugins"]), shaped("hooks Stop command entries reknit allow config")
    ),
)
def test_a_runtimes_settings_take_the_hooks_or_are_left_alone(tmp_path_factory, name, settings):
    folder = tmp_path_factory.getbasetemp()
    runtime = dataclasses.replace(runtimes.find(name, folder), file=folder / "settings.json")
    runtime.file.write_text(json.dumps(settings))
    with suppress(Rejected):
        plans.uninstall(runtime)
    with suppress(Rejected):
        after = plans.install(runtime, ["reknit-hook", name]).changes[runtime.file]
        assert runtime.command(json.loads(after)) == ["reknit-hook", name]


def test_a_backup_with_any_byte_damaged_is_refused_or_still_whole(tmp_path):
    path, about = tmp_path / "backup.zip", {"config": {"name": "REKNIT_CALLS"}}
    manifest = Manifest(1, "1.0", "today", {"REKNIT_CALLS": about}, "2.9.10")
    with zipfile.ZipFile(path, "w") as backup:
        backup.writestr("REKNIT_CALLS", b"calls")
        backup.writestr("manifest.json", codec.encode(manifest))
    whole = path.read_bytes()
    for place, flip in product(range(len(whole)), (1, 8, 12, 14, 255)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ flip]) + whole[place + 1 :])
        try:
            assert verify(path) == manifest
            with zipfile.ZipFile(path) as backup:
                assert backup.read("REKNIT_CALLS") == b"calls"
        except Rejected as refusal:
            assert "backup.zip" in str(refusal)


def test_a_long_run_of_one_thing_is_read_in_one_pass():
    """Read again from each line or tag, any of these would outlast the suite's time limit."""
    blank = "\n" * 500_000
    assert gates.failure_reason("test", Outcome(0, f"a{blank}no tests ran", "", True)) == gates.RAN_NO_TEST
    assert swallowed_errors.added_handlers(Edit("a.js", "", f"{blank}try {{}} catch {{}}")) == {
        "catches",
        "gives up",
    }
    assert documents.tasks_in(f"- one{blank}end") == ["one"]
    assert file_writes.of_tool("Bash", {"command": f"cat <<EOF{blank}a\nEOF"}, "/w", "/w") == []
    assert page_text.read("u", "<p>Text</p>" + "<a " * 300_000, html=True).text == "Text"


def test_a_page_keeps_its_last_words():
    assert page_text.read("u", "<p>Ask AT&T", html=True).text == "Ask AT&T"
