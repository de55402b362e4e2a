"""nats-server under the configs that we ship, on loopback."""

import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from reknit.util import files, paths
from reknit_services.tools.nats_server import binary
from reknit_services.tools.nats_server.process import free_port

CONFIGS = Path(__file__).parents[2] / "deploy/nats"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
PASSWORDS = {"operator": "0p-secret", "worker": "w0rker/secret", "agent": "123agent@secret"}


def from_debian(suite):
    """The nats-server of a Debian release, from this machine's mirror: 2.9 in bookworm, 2.10 in trixie."""
    program = paths.cache() / f"nats-server-{suite}"
    if not program.exists():
        if not (mirror := _debian_mirror()):
            pytest.skip(f"{program} is missing, and this is no Debian system")
        with TemporaryDirectory() as scratch, pytest.MonkeyPatch.context() as patch:
            sources, config = Path(scratch, "sources.list"), Path(scratch, "apt.conf")
            sources.write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
            config.write_text(f'Dir::Etc::sourcelist "{sources}"; Dir::Etc::sourceparts "-";\n')
            patch.setenv("APT_CONFIG", str(config))
            with files.replacing(program) as file:
                file.write(binary.from_debian())
                os.fchmod(file.fileno(), 0o755)
    return program


def _debian_mirror():
    command = "apt-get indextargets --no-release-info --format '$(REPO_URI)'"
    mirrors = subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout.split()
    return next((mirror for mirror in mirrors if mirror.endswith("/debian/")), None)


def for_a_cluster():
    """The nats-server that the other tests use, unless it is too old for a cluster."""
    usual = binary.provide(os.environ.get("REKNIT_SERVER__BINARY"))
    return usual if binary.version_of(usual) >= (2, 10) else from_debian("trixie")


def quoted(**values):
    return {name: json.dumps(str(value)) for name, value in values.items()}


def as_user(user, **more):
    return {"NATS_USER": user, "NATS_PASSWORD": PASSWORDS[user], **more}


async def serve(processes, binary, config, **env):
    passwords = {f"REKNIT_{user.upper()}_PASSWORD": password for user, password in PASSWORDS.items()}
    command = 'exec "$0" --config "$1" 2>&1'
    return await processes.spawn("sh", "-c", command, binary, config, **quoted(**passwords, **env)).says(
        "Server is ready"
    )


async def single(processes, binary, folder):
    address = f"127.0.0.1:{free_port()}"
    monitor = f"127.0.0.1:{free_port()}"
    await serve(
        processes,
        binary,
        CONFIGS / "single.conf",
        NATS_LISTEN=address,
        NATS_MONITOR=monitor,
        NATS_STORE=folder,
    )
    return f"nats://{address}"


def certificate(folder):
    """One that is its own authority, for 127.0.0.1."""
    files = folder / "server.pem", folder / "server.key"
    subprocess.run(
        [
            *("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"),
            *(
                "-subj",
                "/CN=test",
                "-addext",
                "subjectAltName=IP:127.0.0.1",
                "-out",
                files[0],
                "-keyout",
                files[1],
            ),
        ],
        check=True,
        capture_output=True,
    )
    return files


class Cluster:
    """Three servers with TLS, or one without."""

    def __init__(self, processes, binary, folder, size=3):
        self.certificate, key = certificate(folder)
        self.configs = Path(shutil.copytree(CONFIGS, folder / "configs"))
        free = set()
        while len(free) < 2 * size:  # the system may offer one port twice
            free.add(free_port())
        ports = {f"nats-{number + 1}": (free.pop(), free.pop()) for number in range(size)}
        routes = {f"NATS_ROUTE_{name[-1]}": f"nats://127.0.0.1:{port}" for name, (_, port) in ports.items()}
        scheme, config = ("tls", "cluster.conf") if size > 1 else ("nats", "single.conf")
        self.url = ",".join(f"{scheme}://127.0.0.1:{port}" for port, _ in ports.values())
        self.env = {"REKNIT_URL": self.url, "REKNIT_SERVER__REPLICAS": str(size)}
        self.env |= {"NATS_CA": str(self.certificate)} if size > 1 else {}
        self.names, self.ports = list(ports), ports
        self._routes = routes
        self.servers, self.store = {}, folder
        self._serve = lambda name: serve(
            *(processes, binary, self.configs / config),
            **routes,
            NATS_NAME=name,
            NATS_LISTEN=f"127.0.0.1:{ports[name][0]}",
            NATS_CLUSTER_LISTEN=f"127.0.0.1:{ports[name][1]}",
            NATS_MONITOR=f"127.0.0.1:{ports[name][1]}",
            NATS_STORE=self.store / name,
            NATS_ADVERTISE=routes[f"NATS_ROUTE_{name[-1]}"].removeprefix("nats://"),
            NATS_TLS_CERT=self.certificate,
            NATS_TLS_KEY=key,
            NATS_TLS_CA=self.certificate,
        )

    async def route_through(self, network):
        """Have the servers reach each other over a network that can be cut. Return an address on it."""
        config, urls = self.configs / "cluster.conf", self.url
        config.write_text(config.read_text().replace("  routes:", "  advertise: $NATS_ADVERTISE\n  routes:"))
        for name, (port, route) in self.ports.items():
            pid = partial(lambda it: self.servers[it].process.pid if it in self.servers else None, name)
            self._routes[f"NATS_ROUTE_{name[-1]}"] = f"nats://127.0.0.1:{await network.link(route, pid)}"
            urls = urls.replace(f":{port}", f":{await network.link(port)}")
        return urls

    async def start(self, *names):
        for name in names or self.names:
            self.servers[name] = await self._serve(name)
