"""Putting one patch through the checks of a proof."""

from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass

from reknit.client import skill_files
from reknit.model.repairs import Check, Repair
from reknit.settings.builder import Gate
from reknit_services.common.staging import gates
from reknit_services.common.staging.git import Edit
from reknit_services.repair.replay import Replayer
from reknit_services.repair.rules import copied_inputs, proof, regression_test
from reknit_services.repair.rules.inputs import Answer, Baseline


@dataclass
class PatchChecks:
    """One patch's checks, the cheapest first. Replays and gates each get a fresh copy."""

    replayer: Replayer
    repair: Repair
    baseline: Baseline
    patch: str
    edits: Sequence[Edit]
    tree: str = ""  # what may be committed

    async def checks(self) -> AsyncIterator[Check]:
        stage, skill, baseline = self.replayer.stage, self.replayer.skill, self.baseline
        await stage.fill(self.repair.base)
        known = self.replayer.ctx.settings.gates or gates.detect(stage.workspace)
        source = skill_files.text(stage.workspace / (skill.path or "")) or ""
        yield proof.tests_intact(self.edits, skill, gates.with_scripts(known.values(), stage))
        yield proof.scope(self.edits, skill.path or "")

        answers: list[Answer] = []
        await stage.fill(self.patch)
        if not baseline.unreplayable:
            answers += await self.replayer.replay(baseline.shown)
            yield proof.cured(baseline, answers, self.repair.fingerprint)
            yield await self._unharmed()
            if baseline.withheld:  # last, since what the others print may reach the coder
                answers += (withheld := await self.replayer.replay(baseline.withheld))
                yield proof.general(self.edits, baseline, withheld)
        yield proof.not_swallowed(self.edits, answers, baseline)
        left_out: list[str] = []
        if not self.replayer.ctx.settings.repair.keep_inputs:
            quotes, tests = copied_inputs.Quotes(baseline, skill, source), self._new_tests
            quoted = quotes.in_tests(tests)
            yield proof.private(quotes.in_code([it for it in self.edits if it not in tests]), quoted)
            left_out = [it.path for it in tests if quoted]  # all, since one may need another
        yield await self._gates(known, left_out)

    @property
    def _new_tests(self) -> list[Edit]:
        return [edit for edit in self.edits if proof.is_new_test(edit)]

    async def _unharmed(self) -> Check:
        stage, samples = self.replayer.stage, self.baseline.samples
        given = [sample.args for sample in samples]
        usual = await self.replayer.replay(given)
        if not proof.unharmed(self.baseline, usual).passed:  # the clock or chance may be to blame
            await stage.fill(self.repair.base)
            for sample, again in zip(samples * 2, await self.replayer.replay(given * 2), strict=True):
                sample.steady &= again.digest == sample.answer.digest
            await stage.fill(self.patch)
        return proof.unharmed(self.baseline, usual)

    async def _gates(self, known: Mapping[str, Gate], left_out: Sequence[str]) -> Check:
        """Run the gates with the regression test, which is committed only with `keep_inputs`."""
        ctx, stage = self.replayer.ctx, self.replayer.stage
        await stage.fill(self.patch)
        test = self._regression_test(known)
        kept = test if ctx.settings.repair.keep_inputs else {}
        stage.remove(left_out)
        stage.write(kept)
        self.tree = await stage.tree(*kept)

        await stage.fill(self.patch)
        stage.write(test)
        known = known or gates.detect(stage.workspace) or regression_test.gates(test)
        self.repair.gates = await gates.run(stage, known, ctx.redactor)
        check = proof.gates_pass(self.repair.gates)
        if not (check.passed and self._new_tests):
            return check

        await stage.fill(self.patch)  # a new test could have overridden the old ones
        stage.write(test)
        stage.remove(edit.path for edit in self._new_tests)
        suites = {name: gate for name, gate in known.items() if gates.runs_tests(name)}
        alone = await gates.run(stage, suites or known, ctx.redactor)
        if failed := [gate for gate in alone if gate.reason not in ("", gates.RAN_NO_TEST)]:
            self.repair.gates = failed
            return proof.gates_pass(failed, " without the coder's new tests, which override the others")
        return check

    def _regression_test(self, known: Mapping[str, Gate]) -> dict[str, str]:
        stage = self.replayer.stage
        if self.baseline.unreplayable:
            return {}
        has_only_test = (stage.workspace / "test").is_dir() and not (stage.workspace / "tests").is_dir()
        return regression_test.files(
            self.replayer.skill,
            self.repair.fingerprint,
            self.baseline.shown,
            folder="test" if has_only_test else "tests",
            tooling=" ".join([*(gate.command for gate in known.values()), stage.read("package.json") or ""]),
        )
