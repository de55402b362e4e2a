"""docker-compose.yml without Docker: each service's own command, as a process on loopback."""

import asyncio
import re
from pathlib import Path

import yaml

from reknit_services.tools import workers
from reknit_services.tools.nats_server.process import free_port
from support.processes import REKNIT
from support.servers import CONFIGS, PASSWORDS, as_user
from support.waiting import eventually

TEXT = (Path(__file__).parents[2] / "docker-compose.yml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]


def test_each_worker_has_a_service_and_no_password_has_a_default():
    assert sorted(SERVICES) == sorted([*workers.names(), "nats"])
    assert set(re.findall(r"\$\{\w+PASSWORD(..)", TEXT)) == {":?"}


async def test_every_service_starts_passes_its_health_check_and_works(processes, nats_binary, tmp_path):
    ports = {port: str(free_port()) for port in ("4222", "8222", "8420")}

    def here(text, name):
        """What the container's own file system and network would give."""
        text = re.sub(r"\$\{REKNIT_(\w+)_PASSWORD[^}]*\}", lambda found: PASSWORDS[found[1].lower()], text)
        text = re.sub(r"\b(4222|8222|8420)\b", lambda found: ports[found[0]], text)
        paths = {
            "/workspace": processes.workspace,
            "/tmp/ready": tmp_path / name,
            "/data": tmp_path / "data",
            "/etc/reknit": CONFIGS,
        }
        for inside, outside in {**paths, "0.0.0.0": "127.0.0.1", "//nats:": "//127.0.0.1:"}.items():
            text = text.replace(inside, str(outside))
        return text

    def start(name, *program):
        service = SERVICES[name]
        words = [here(word, name) for word in service["command"]]
        env = {key: here(value, name) for key, value in service["environment"].items()}
        return processes.spawn(*program, *(words[1:] if name == "nats" else words), **env)

    server = start("nats", nats_binary)
    await eventually(lambda: "Server is ready" in server.err)
    running = {name: start(name, *REKNIT) for name in workers.names()}
    await asyncio.gather(*(child.says("reknit ready") for child in running.values()))
    for name in running:
        check = here(SERVICES[name]["healthcheck"]["test"][1], name)
        assert (await processes.spawn("sh", "-c", check).wait()).code == 0
    assert (await processes.spawn("sh", "-c", check.replace(name, "absent")).wait()).code == 1

    processes.env |= as_user("agent", REKNIT_URL=f"nats://127.0.0.1:{ports['4222']}", REKNIT_NODE="agent")
    await asyncio.gather(*(processes.run("exec", "broken", "--", "false") for _ in range(3)))
    await eventually(lambda: "broken" in (processes.workspace / "memory/repair-tickets.md").read_text())
