"""`reknit doctor`: check the installation."""

from reknit import settings
from reknit.errors import SettingsError
from reknit_services.cli.display import say
from reknit_services.cli.options import DEFAULTS, Options
from reknit_services.tools.doctor import Checkup, fleet, machine

_STYLES = {"ok": "", "warning": "yellow", "failed": "red"}


async def command(*, options: Options = DEFAULTS) -> int:
    """Check the server, the workers and this machine, and say how to mend what is wrong."""
    workspace, local = options.folder, None
    try:
        local = settings.load(workspace)
    except SettingsError as error:
        here = [
            Checkup("settings", "failed", str(error), "Correct it. Gates and the coder were not checked.")
        ]
    else:
        here = [*machine.settings_file(workspace, local), *machine.gates(workspace, local)]
        here += [await machine.coder(workspace, local), machine.embeddings(workspace, local)]
    findings = [
        *await fleet.examine(options.url, workspace, local),
        *here,
        await machine.bubblewrap(),
        machine.spool(),
        *machine.agent_runtimes(workspace),
    ]
    options.show(findings, _show)
    return int(any(finding.status == "failed" for finding in findings))


def _show(findings: list[Checkup]) -> None:
    width = max(len(finding.check) for finding in findings)
    for finding in findings:
        say(f"{finding.status:<8} {finding.check:<{width}}  {finding.detail}", _STYLES[finding.status])
        for line in (finding.remedy or "").splitlines():
            say(f"{'':<{width + 11}}{line}")
