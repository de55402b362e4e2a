"""reknit's exceptions. Each message is written for a person to read."""

UNPARSABLE = (ValueError, SyntaxError, OverflowError, RecursionError, MemoryError)
"""What Python's own parsers raise. `ast` says MemoryError of code that is nested too deep."""


class ReknitError(Exception):
    """The base of every error that reknit raises on purpose."""

    status = 500  # as HTTP and NATS services number it


class Rejected(ReknitError):
    """The input is at fault, so trying again cannot help: a dead letter, or an error reply."""

    status = 400


class NotFound(Rejected):
    """Nothing has the name or id that was asked for."""

    status = 404


class SettingsError(ReknitError):
    """A setting is invalid."""


class SkillNameTaken(ReknitError, ValueError):
    """Two different functions have one default name."""


class Stalled(ReknitError):
    """The input is fine but cannot be handled now. The work is kept and tried again."""

    status = 503


class BusUnavailable(Stalled):
    """The bus, or the worker behind a request, did not answer."""


class Full(Stalled):
    """A stream or bucket is at its bound."""


class NewerFormat(Stalled):
    """A stored record was written by a later release."""


class SkillQuarantined(ReknitError, RuntimeError):
    """The skill was not called, because its circuit is open."""

    def __init__(
        self, skill: str, reason: str, retry_at: float, ticket_id: str | None = None, manual: bool = False
    ) -> None:
        super().__init__(skill, reason, retry_at, ticket_id, manual)
        self.manual = manual
        self.skill = skill
        self.reason = reason
        self.retry_at = retry_at
        self.ticket_id = ticket_id

    def __str__(self) -> str:
        return self._described(self.reason)

    def for_model(self) -> str:
        """Return what a model is told. It lacks the error's message, which may quote another caller."""
        why, has_error, error = self.reason.partition(" (")
        is_cut = has_error and not self.manual
        described = self._described(
            f"{why} ({error.partition(':')[0].rstrip(')')})" if is_cut else self.reason
        )
        return f"{described} Find another way, or tell the user. Once it is fixed: reknit reset {self.skill}"

    def _described(self, reason: str) -> str:
        from reknit.util.times import iso  # not at the top: this module stays free to import

        ticket = f"Repair ticket: {self.ticket_id}." if self.ticket_id else "It has no repair ticket."
        until = "it is reset" if self.manual else iso(self.retry_at)
        return f"Skill {self.skill!r} is quarantined until {until}: {reason}. {ticket}"
