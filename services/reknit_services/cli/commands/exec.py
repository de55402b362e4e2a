"""`reknit exec`: run a command as a monitored skill."""

import signal
import subprocess
import sys
from typing import Annotated

from cyclopts import Parameter

from reknit.client.monitor import SkillMonitor
from reknit.errors import ReknitError
from reknit_services.cli.main import UsageError
from reknit_services.cli.options import DEFAULTS
from reknit_services.tools import agent_rights
from reknit_services.tools.target import Target


def command(
    skill: str,
    /,
    *words: Annotated[str, Parameter(name="COMMAND")],
    timeout: float | None = None,
    stdin: bool = False,
    where: Target = DEFAULTS,
) -> int:
    """Run a command as a skill, unless the skill is quarantined. Its output and exit code pass through.

    Args:
        timeout: Seconds after which the command is killed, with all that it started.
        stdin: Read all of stdin first, and record it as part of the input.
    """
    if not words:
        raise UsageError("name the command after --, as in `reknit exec fetch -- curl example.com`")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # an interrupt ends the command too
    monitor = SkillMonitor(workspace=where.folder, url=where.url)
    given = sys.stdin.buffer.read().decode(errors="surrogateescape") if stdin else None
    env = agent_rights.environment(where.url)
    try:
        code = monitor.execute_subprocess(skill, words, timeout, input=given, env=env, echo=True).returncode
    except subprocess.TimeoutExpired:
        raise ReknitError(f"{skill} did not finish within {timeout:g} s") from None
    return code if code >= 0 else 128 - code
