"""`SkillMonitor` and `monitor_skill`, the API by which an agent records and guards its skills."""

import os
import subprocess
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import wraps
from pathlib import Path
from types import CodeType
from typing import TYPE_CHECKING, Any, TypeVar, cast

from msgspec.structs import replace as replace_fields

from reknit import limits
from reknit.client import (
    capture,
    connection_pool,
    error_results,
    skill_files,
    subprocesses,
    trace_context,
    wrappers,
)
from reknit.client.call_outcome import CallObserver, Check, Expected, RawArguments
from reknit.client.connection import LOCK, Connection
from reknit.client.offline import LocalConnection
from reknit.client.recorder import CALLER, Meter, Recorder
from reknit.client.skill_names import Definition
from reknit.diagnosis import Redactor, secrets_in
from reknit.errors import NotFound, SkillNameTaken, SkillQuarantined
from reknit.model.circuits import RESET, ProbeRequest
from reknit.model.health import HEALTH, Health
from reknit.model.ledger import PRUNE, Selection, WhichSkill
from reknit.model.places import Nothing
from reknit.model.reliability import CORRELATE, REPORT, Correlation, ReliabilityReport
from reknit.model.ticket_markdown import payload
from reknit.model.tickets import LIST_TICKETS, RepairTicket, TicketQuery
from reknit.settings import FleetSettings, MonitorConfig
from reknit.settings.labels import Labels, here, plain_name
from reknit.settings.loader import MODE_VARIABLE, load_for_agent
from reknit.util import names, paths, times
from reknit.util.text import trim

if TYPE_CHECKING:
    from reknit.client.lessons import Lessons

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

_LOADED_KEPT = 4096


class SkillMonitor:
    """Records calls of skills, and refuses those that are quarantined. It works with the bus down."""

    def __init__(
        self,
        config: MonitorConfig | None = None,
        workspace: str | os.PathLike[str] | None = None,
        *,
        url: str | None = None,
        node: str | None = None,
        labels: Labels | None = None,
    ) -> None:
        self.config = config or MonitorConfig()
        self.workspace = paths.workspace(workspace)
        self.node = names.check(paths.node(node))
        self._url = url
        self._skills = _Skills(self, self._connect(url), labels)

    def _connect(self, url: str | None) -> Connection:
        return connection_pool.shared(url)

    @contextmanager
    def context(self, *, caller: object = None, trace_id: str | int | None = None) -> Iterator[None]:
        """Say who makes the calls inside this block: a conversation, a run or a tenant. Tasks inherit it.

        `trace_id` is shown with the evidence of a failure. It defaults to the current OpenTelemetry span's.
        """
        token = CALLER.set(CALLER.get() if caller is None else trim(str(caller), limits.NAME_BYTES))
        try:
            with trace_context.named(trace_id):
                yield
        finally:
            CALLER.reset(token)

    def execute(
        self,
        skill_name: str,
        function: Callable[..., T],
        args: Iterable[Any] | None = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        expected: Expected = (),
        check: Check | None = None,
    ) -> T:
        """Call a function as a skill. Raises `SkillQuarantined` instead while its circuit is open."""
        observer = CallObserver(
            function, self._skills.meter(skill_name, capture.code_of(function)), expected, check
        )
        return cast(T, wrappers.wrap(observer)(*args or (), **kwargs or {}))

    def execute_subprocess(
        self,
        skill_name: str,
        command: subprocesses.Command,
        timeout: float | None = 120,
        *,
        input: str | None = None,
        cwd: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        echo: bool = False,
    ) -> subprocess.CompletedProcess[str]:
        """Run a shell line, or a list of arguments, as a skill. A non-zero exit is recorded, not raised."""
        words = command if isinstance(command, str) else [os.fspath(word) for word in command]
        inputs: RawArguments = (), {"command": words} | ({} if input is None else {"stdin": input})
        observer = self.observer(skill_name)
        attempt = replace(observer.begin(inputs), secrets=secrets_in(dict(env or {})))
        began = times.now()
        try:
            done = subprocesses.run(command, timeout=timeout, stdin=input, cwd=cwd, env=env, echo=echo)
        except BaseException as error:
            observer.record_exception(error, attempt, began, inputs)
            raise
        if done.returncode:
            observer.record_failure(
                subprocesses.failure(done.returncode, done.stdout, done.stderr, words), attempt, began, inputs
            )
        else:
            observer.record_result(done.stdout[: error_results.LONGEST].strip(), attempt, began, inputs)
        return done

    def observer(self, skill_name: str, source: Path | None = None) -> CallObserver:
        """Return an observer for a skill that runs outside this process. It is for reknit's own use."""
        return CallObserver(dict, self._skills.meter_at(skill_name, source))

    def tool_observer(self, skill_name: str, function: Callable[..., Any] | None) -> CallObserver:
        """Return an observer for a framework's tool: its decorator's, if it has one. It is for adapters."""
        decorated = getattr(getattr(function, "func", function), "__reknit_observer__", None)
        if isinstance(decorated, CallObserver):
            return decorated
        return CallObserver(
            function or dict, self._skills.meter(skill_name, function and capture.code_of(function))
        )

    def fleet_lessons(self, role: str | None) -> "Lessons | None":
        """Return the lessons of this monitor's fleet, or None if it is off or has no bus. For adapters."""
        from reknit.client.lessons import Lessons  # not at the top: a monitor alone needs no ranking

        if isinstance(self._skills.connection, LocalConnection) or not self._skills.is_on:
            return None
        return Lessons(role, self.node, url=self._url, workspace=self.workspace)

    def is_quarantined(self, skill_name: str) -> bool:
        """Return from memory whether a call would be refused. After the cooldown it would probe, so False."""
        try:
            self._skills.recorder(skill_name).circuits.check(CALLER.get())
        except SkillQuarantined:
            return True
        return False

    def usage_notes(self, skill_name: str) -> str:
        """Return what the fleet has learned about a skill's arguments, for its description, or ""."""
        return self._skills.recorder(skill_name).usage_notes.text

    def flush(self) -> None:
        """Return once the bus, or failing that the disk, holds every call so far."""
        self._skills.connection.flush()

    def get_skill_health(self, skill_name: str) -> Health | None:
        """Return a skill's health, or None if it has never been called."""
        with suppress(NotFound):
            return self._skills.connection.ask(HEALTH, self._which(skill_name))
        return None

    def reset_circuit(self, skill_name: str) -> bool:
        """End a skill's quarantine on every node. False if the skill has never been called."""
        with LOCK:
            (circuits := self._skills.recorder(skill_name).circuits).reset()
        with suppress(NotFound):
            view = self._skills.connection.ask(RESET, self._which(skill_name))
            if circuits.view.changed_at:  # otherwise there is nothing to lift, and its key is a guess
                self._skills.connection.update(circuits.key, view)
            return True
        return False

    def prune_all(self) -> int:
        """Remove the errors that are past `retention_days`, and return how many there were."""
        return self._skills.connection.ask(PRUNE, Nothing()).pruned

    def generate_reliability_report(self) -> ReliabilityReport:
        return self._skills.connection.ask(REPORT, Selection(**self._skills.labels._asdict(), own=True))

    def get_argument_correlation(self, skill_name: str) -> list[Correlation]:
        return self._skills.connection.ask(CORRELATE, self._which(skill_name))

    def export_for_evolution(self) -> list[RepairTicket]:
        """Return the pending tickets, the most urgent first."""
        return self._skills.connection.ask(
            LIST_TICKETS, TicketQuery(**self._skills.labels._asdict(), own=True)
        )

    def export_evolution_payload(self) -> str:
        """Return the pending tickets as Markdown."""
        return payload(self.export_for_evolution())

    def _which(self, skill_name: str) -> WhichSkill:
        return WhichSkill(skill_name, project=self._skills.labels.project, env=self._skills.labels.env)


def monitor_skill(
    monitor: SkillMonitor,
    skill_name: str | None = None,
    *,
    expected: Expected = (),
    check: Check | None = None,
) -> Callable[[F], F]:
    """Make a function a skill.

    `expected` names exceptions that are the caller's mistakes: types, or a predicate on the exception.
    `check(result, **arguments)` says whether a result is right, in place of the default judgement.
    """
    if not isinstance(monitor, SkillMonitor):
        raise TypeError("monitor_skill needs a monitor: write @monitor_skill(SkillMonitor())")

    def decorate(function: Any) -> Any:
        if isinstance(function, staticmethod | classmethod):
            return type(function)(decorate(function.__func__))
        name = monitor._skills.default_name(function) if skill_name is None else skill_name
        meter = monitor._skills.meter(name, capture.code_of(function), reload=True)
        observer = CallObserver(function, meter, expected, check)
        monitored: Any = wraps(function)(wrappers.wrap(observer))
        monitored.__reknit_observer__ = observer
        return monitored

    return decorate


class _Skills:
    """A monitor's recorders, kept in step with the fleet. Each keeps this alive while it is used."""

    def __init__(self, monitor: SkillMonitor, connection: Connection, labels: Labels | None) -> None:
        self.connection = connection
        self._node, self._workspace = monitor.node, monitor.workspace
        self._explicit = monitor.config.model_dump(exclude_unset=True, exclude={"ledger_path"})
        self._local = self._settings = load_for_agent(
            monitor.workspace, "monitor", "skills", "diagnosis", "redaction"
        )
        self.labels = here(monitor.workspace, self._local.project) if labels is None else labels
        if os.environ.get(MODE_VARIABLE):  # it wins over the code, since it is how an operator steps in
            self._explicit["mode"] = self._local.monitor.mode
        self._redactor = Redactor(self._local.redaction.patterns)
        self._recorders: dict[str, Recorder] = {}
        self._loaded: dict[tuple[str, str | None, CodeType | None], Meter] = {}
        modes = {self._local.for_skill(it, self._explicit).mode for it in ("", *self._local.skills)}
        self.is_on = modes != {"off"}
        if self.is_on:
            connection.add_listener(self)

    def recorder(self, skill: str) -> Recorder:
        with LOCK:
            if skill not in self._recorders:
                claim = ProbeRequest(names.check(skill), self._node)
                self._recorders[skill] = Recorder(
                    claim, self.labels, self.connection, self._explicit, self._local, owner=self
                )
                self._configure(skill)
            return self._recorders[skill]

    def default_name(self, function: Any) -> str:
        """Return a function's name, with its class. Refuse one that another function has taken."""
        new = Definition.of(function)
        self.connection.before_call()
        with LOCK:
            earlier = self.connection.default_names.get((self.labels, new.name))
            if earlier and not new.replaces(earlier):
                raise SkillNameTaken(
                    f"Two functions would both be the skill {new.name!r}, and share one circuit: "
                    f"{earlier}, and {new}. Give one a name, as in monitor_skill(monitor, 'other_name')."
                )
            self.connection.default_names[self.labels, new.name] = new
        return new.name

    def meter(self, skill: str, code: CodeType | None, *, reload: bool = False) -> Meter:
        """Return the meter for some code. Its version is fixed at first sight, as edits do not change it."""
        key = skill, code.co_filename if code else None, code
        if reload or not (meter := self._loaded.get(key)):
            if len(self._loaded) >= _LOADED_KEPT:
                self._loaded.clear()
            meter = self._loaded[key] = self.meter_at(skill, Path(code.co_filename) if code else None)
        return meter

    def meter_at(self, skill: str, module: Path | None) -> Meter:
        own = self._local.skills.get(skill)
        files = (
            [self._workspace / path for path in own.paths]
            if own and own.paths
            else [module]
            if module
            else []
        )
        named = os.environ.get("REKNIT_VERSION", "").strip()[:128]
        return self.recorder(skill).meter(named or skill_files.version(*files))

    def circuit_changed(self, key: str) -> None:
        for skill in {key, plain_name(key)} & self._recorders.keys():
            self._recorders[skill].circuits.refresh()

    def settings_changed(self, fleet: FleetSettings) -> None:
        self._settings = self._local.under(
            fleet if fleet.values else replace_fields(fleet, values=self._local.fleet_wide())
        )
        self._redactor = Redactor(self._settings.redaction.patterns)
        for skill in self._recorders:
            self._configure(skill)

    def reset(self) -> None:
        for recorder in self._recorders.values():
            recorder.reset()

    def forked(self) -> None:
        for recorder in self._recorders.values():
            recorder.refusals = 0
            for meter in recorder.meters.values():  # the parent reports those
                meter.durations.clear()
                meter.is_scheduled = False

    def _configure(self, skill: str) -> None:
        """Apply the fleet's settings, which never reveal what this workspace hides or change its mode."""
        config = self._settings.for_skill(skill, self._explicit)
        own = self._local.for_skill(skill, self._explicit)
        if not own.capture_inputs:
            config = config.model_copy(update={"capture_inputs": False})
        if "mode" in own.model_fields_set:
            config = config.model_copy(update={"mode": own.mode})
        self._recorders[skill].configure(
            self._settings.model_copy(update={"monitor": config}), self._redactor
        )
