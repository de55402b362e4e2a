"""An agent that uses the package's names loads nothing that only workers need."""

import subprocess
import sys

import pytest

import reknit

USES = {
    "BusUnavailable": "str(BusUnavailable('down'))",
    "Failed": "Failed('no', cost=1)",
    "Lessons": "Lessons('coding', wait=0).context('a task')",
    "MonitorConfig": "MonitorConfig(fail_threshold=2)",
    "Node": "Node(print, roles='coding').stop()",
    "Order": "Order(orderId='o', attempt=1, role='r', payload='a task', deadline=0).prompt",
    "Orders": "with suppress(reknit.BusUnavailable): asyncio.run(Orders().submit('a task', role='r'))",
    "Refused": "Refused('no')",
    "ReknitError": "ReknitError('no')",
    "Result": "Result(1, quality=90)",
    "SkillMonitor": "with suppress(KeyError): SkillMonitor().execute('parse', {}.pop, ['a'])",
    "SkillQuarantined": "str(SkillQuarantined('parse', 'it fails', 0))",
    "classify": "classify('KeyError', 'a')",
    "fingerprint": "fingerprint('parse', 'KeyError', 'a')",
    "monitor_skill": "(monitor := reknit.SkillMonitor(), monitor_skill(monitor)(len)(''), monitor.flush())",
}


@pytest.mark.parametrize("name", reknit.__all__)
def test_a_public_name_loads_no_runtime_and_no_worker(workspace, name):
    program = f"""
import asyncio, sys, reknit
from contextlib import suppress
from reknit import {name}
{USES[name]}
print([module for module in sys.modules if module.startswith(("reknit.runtime", "reknit_services"))])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=workspace, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
