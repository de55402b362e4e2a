"""Trouble that no ticket covers, and that a person should hear of."""

from typing import Literal

from reknit.model.events import Event


class AlertRaised(Event, tag="alert.raised", kw_only=True):
    kind: Literal[
        "velocity",  # a skill's errors are new, or have doubled
        "outage",  # transient errors quarantined a skill
        "persistent",  # a transient error has lasted a day, with no success
        "capacity",  # a stream, a bucket or the disk is full
        "credentials",  # a key or a token has expired, or was refused
        "rules",  # a role's standing rules no longer fit in a briefing
        "credit",  # an account's credit or quota is used up
    ]
