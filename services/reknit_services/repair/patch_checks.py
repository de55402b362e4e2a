"""Putting one patch through its checks, and grading the evidence for it."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, field

from reknit.client import skill_files
from reknit.model.repairs import Check, Repair
from reknit.settings.builder import Gate
from reknit_services.common import sandbox
from reknit_services.common.staging import gate_evasion, gates
from reknit_services.common.staging.git import Edit
from reknit_services.repair.replay import Replayer, driver_files
from reknit_services.repair.rules import copied_inputs, evidence, failing_code, proof, regression_test
from reknit_services.repair.rules.inputs import Answer, Baseline

_UNRECORDED = "the patch makes a request that was not recorded"


@dataclass
class PatchChecks:
    """One patch's checks, the cheapest first. Replays and gates each get a fresh copy."""

    replayer: Replayer
    repair: Repair
    baseline: Baseline
    patch: str
    edits: Sequence[Edit]
    tree: str = ""  # what may be committed
    _answers: list[Answer] = field(default_factory=list)  # for the inputs that failed
    _usual: list[Answer] = field(default_factory=list)  # for those that worked
    _gates: Mapping[str, Gate] = field(default_factory=dict)
    _is_confirmed: bool = False

    async def checks(self) -> AsyncIterator[Check]:
        """Yield the checks that can refuse the patch. Stop at the first that does."""
        stage, skill, baseline = self.replayer.stage, self.replayer.skill, self.baseline
        await stage.fill(self.repair.base)
        self._gates = self.replayer.ctx.settings.gates or self._detected_gates()
        source = skill_files.text(*(stage.workspace / it for it in skill.paths)) or ""
        yield proof.tests_intact(self.edits, skill, gates.with_scripts(self._gates.values(), stage))
        yield proof.scope(self.edits, skill.paths)

        if not baseline.unreplayable:
            async for check in self._replays():
                yield check
        replayed = [] if self._unproven else self._answers
        yield proof.not_swallowed(self.edits, replayed, baseline, is_confirmed=self._is_confirmed)
        left_out: list[str] = []
        if not self.replayer.ctx.settings.repair.keep_inputs:
            quotes, tests = copied_inputs.Quotes(baseline, skill, source), self._new_tests
            quoted = quotes.in_tests(tests)
            yield proof.private(quotes.in_code([it for it in self.edits if it not in tests]), quoted)
            left_out = [it.path for it in tests if quoted]  # all, since one may need another
        yield await self._pass_gates(left_out)
        if not self._is_confirmed and (test := await self._existing_test()):
            self._is_confirmed = True
            yield test
        if not self._is_confirmed and (alike := evidence.varied(baseline, replayed)):
            yield alike

    async def grade(self) -> None:
        """Note in the repair what the checks have shown, once all have passed."""
        repair, baseline, settings = self.repair, self.baseline, self.replayer.ctx.settings.repair
        changes = evidence.changed(baseline.samples, self._usual)
        repair.evidence = evidence.grade(
            is_replayed=not self._unproven, is_confirmed=self._is_confirmed, changes=changes
        )
        repair.holds = evidence.holds(
            *(baseline, repair.evidence, settings),
            unproven=self._unproven,
            changes=len(changes),
            is_sandboxed=bool(await sandbox.bubblewrap()),
        )
        pairs = [*zip(baseline.failures, self._answers, strict=True), *changes]
        repair.results = [evidence.comparison(case.args, case.answer, answer) for case, answer in pairs]
        if repair.evidence == "none":
            touched = failing_code.touched(self.edits, baseline.places)
            repair.checks += [await self._new_test(), *([touched] if touched else [])]

    def _detected_gates(self) -> dict[str, Gate]:
        """Detect the gates. If the only tests will be new, they run where the skill is known to load."""
        replayer, found = self.replayer, gates.detect(self.replayer.stage.workspace)
        has_tests = any(map(gate_evasion.is_test, dict(skill_files.files(replayer.stage.workspace))))
        if has_tests or not replayer.skill.entry or self.baseline.unreplayable:
            return found
        own = regression_test.python_gate(replayer.python)
        return {name: own if gate.command == gates.PYTEST else gate for name, gate in found.items()}

    @property
    def _unproven(self) -> str | None:
        """Why no replay shows that the error is gone."""
        return _UNRECORDED if any(it.unrecorded for it in self._answers) else self.baseline.unreplayable

    @property
    def _new_tests(self) -> list[Edit]:
        return [edit for edit in self.edits if proof.is_new_test(edit)]

    async def _replays(self) -> AsyncIterator[Check]:
        replayer, baseline = self.replayer, self.baseline
        shown, withheld = baseline.failures[: len(baseline.shown)], baseline.failures[len(baseline.shown) :]
        await replayer.stage.fill(self.patch)
        self._answers = await replayer.replay(shown)
        if not (cured := proof.cured(baseline, self._answers, self.repair.fingerprint)).passed:
            yield cured
        self._usual = await replayer.replay(baseline.samples)
        self._answers += await replayer.replay(
            withheld
        )  # last, since what the others print may reach the coder
        general = proof.general(self.edits, baseline, self._answers[len(shown) :])
        for check in (cured, general) if withheld else (cured,):
            if not (check.passed and self._unproven):
                yield check

        await replayer.stage.fill(self.repair.base)
        await replayer.judge([*baseline.failures, *baseline.samples], [*self._answers, *self._usual])
        if evidence.changed(baseline.samples, self._usual):  # the clock or chance may be to blame
            twice = baseline.samples * 2
            for sample, again in zip(twice, await replayer.replay(twice), strict=True):
                sample.steady &= again.digest == sample.answer.digest
        yield proof.unharmed(baseline, self._usual)
        for oracle in (evidence.by_check, evidence.by_person):
            if (said := oracle(baseline, self._answers)) and not (said.passed and self._unproven):
                self._is_confirmed = True
                yield said

    async def _existing_test(self) -> Check | None:
        stage = self.replayer.stage
        await stage.fill(self.repair.base)
        before = await gates.run(stage, self._suites, self.replayer.ctx.redactor) if self._suites else []
        function = (self.replayer.skill.entry or "").rpartition(":")[2].rpartition(".")[2]
        return evidence.by_test(before, self.baseline.error, function)

    async def _new_test(self) -> Check:
        """Say whether the coder wrote a test that fails without its patch. The gates passed with it."""
        stage = self.replayer.stage
        if not self._new_tests:
            return Check("new test", False, "the coder wrote no test that fails without the patch")
        await stage.fill(self.repair.base)
        stage.write({edit.path: edit.after or "" for edit in self._new_tests})
        suites = self._suites or {
            it: gate for it, gate in gates.detect(stage.workspace).items() if gates.runs_tests(it)
        }
        results = await gates.run(stage, suites, self.replayer.ctx.redactor)
        if any(it.reason.startswith("failed") for it in results):
            return Check("new test", True, "the coder's own test fails without the patch, and passes with it")
        return Check("new test", False, "the coder's test passes without the patch too, so it shows nothing")

    @property
    def _suites(self) -> dict[str, Gate]:
        return {name: gate for name, gate in self._gates.items() if gates.runs_tests(name)}

    async def _pass_gates(self, left_out: Sequence[str]) -> Check:
        """Run the gates with the regression test, which is committed only with `keep_inputs`."""
        ctx, stage = self.replayer.ctx, self.replayer.stage
        await stage.fill(self.patch)
        test = self._regression_test()
        kept = test if ctx.settings.repair.keep_inputs else {}
        stage.remove(left_out)
        stage.write(kept)
        self.tree = await stage.tree(*kept)

        await stage.fill(self.patch)
        stage.write(test)
        known = self._gates or gates.detect(stage.workspace) or regression_test.gates(test)
        self.repair.gates = await gates.run(stage, known, ctx.redactor)
        check = proof.gates_pass(self.repair.gates)
        if not (check.passed and self._new_tests):
            return check

        await stage.fill(self.patch)  # a new test could have overridden the old ones
        stage.write(test)
        stage.remove(edit.path for edit in self._new_tests)
        suites = {name: gate for name, gate in known.items() if gates.runs_tests(name)}
        alone = await gates.run(stage, suites or known, ctx.redactor)
        had_tests = bool(test) or any(map(gate_evasion.is_test, dict(skill_files.files(stage.workspace))))
        if had_tests and (failed := [gate for gate in alone if gate.reason not in ("", gates.RAN_NO_TEST)]):
            self.repair.gates = failed
            return proof.gates_pass(failed, " without the coder's new tests, which override the others")
        return check

    def _regression_test(self) -> dict[str, str]:
        stage = self.replayer.stage
        if self._unproven:
            return {}
        has_only_test = (stage.workspace / "test").is_dir() and not (stage.workspace / "tests").is_dir()
        commands = (gate.command for gate in self._gates.values())
        return regression_test.files(
            self.replayer.skill,
            self.repair.fingerprint,
            self.baseline.failures[: len(self.baseline.shown)],
            folder="test" if has_only_test else "tests",
            tooling=" ".join([*commands, stage.read("package.json") or ""]),
            driver=driver_files(),
        )
