"""Testing monitored skills with no bus. Nothing leaves the process, and nothing is written to disk."""

import os

from reknit.client.connection import LOCK, Connection
from reknit.client.monitor import SkillMonitor
from reknit.client.offline import LocalConnection
from reknit.client.recorder import CALLER
from reknit.model.calls import Call
from reknit.model.circuits import CircuitView
from reknit.settings import MonitorConfig
from reknit.settings.labels import Labels
from reknit.util import times
from reknit.util.times import DAY


class OfflineMonitor(SkillMonitor):
    """A monitor that keeps its calls for a test to read. Its circuits open and close as real ones do."""

    def __init__(
        self, config: MonitorConfig | None = None, workspace: str | os.PathLike[str] | None = None
    ) -> None:
        self._connection = _RecordingConnection()
        super().__init__(config, workspace, node="test", labels=Labels())

    def _connect(self, url: str | None) -> Connection:
        return self._connection

    def calls(self, skill: str | None = None) -> list[Call]:
        """Return what would have been published, redacted: one entry for each call."""
        self.flush()
        return [call for call in self._connection.calls if skill in (None, call.skill)]

    def failures(self, skill: str | None = None) -> list[Call]:
        return [call for call in self.calls(skill) if not call.ok]

    def is_quarantined(self, skill_name: str) -> bool:
        """Return whether a circuit is open. Only a good probe closes it, so a cooldown may be 0."""
        return self._skills.recorder(skill_name).circuits.is_open(CALLER.get())

    def quarantine(self, skill: str, reason: str = "a test said so") -> None:
        """Open a circuit, as the failures of other nodes would."""
        self._connection.announce(skill, CircuitView(state="open", reason=reason, retry_at=times.now() + DAY))

    def reset_circuit(self, skill_name: str) -> bool:
        self._connection.announce(skill_name, CircuitView())
        with LOCK:
            self._skills.recorder(skill_name).circuits.reset()
        return bool(self.calls(skill_name))

    def reset(self) -> None:
        """Forget every call and close every circuit."""
        for skill in {*self._connection.circuits, *(call.skill for call in self.calls() if call.skill)}:
            self.reset_circuit(skill)
        self._connection.calls.clear()


class _RecordingConnection(LocalConnection):
    no_workers = "An OfflineMonitor has no workers to ask; read `calls()` or `failures()`."

    def __init__(self) -> None:
        super().__init__()
        self.calls: list[Call] = []

    def announce(self, skill: str, view: CircuitView) -> None:
        self.circuits.pop(skill, None)
        self.update(skill, view)

    def send(self, skill: str, call: Call, *, at_once: bool) -> None:
        count, call.skill, call.count, call.durations_ms = call.count, skill, 1, ()
        self.calls += [] if call.refused else [call] * count
