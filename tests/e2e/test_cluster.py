import asyncio
import base64
import json
import os
from functools import partial
from hashlib import sha256

import nkeys
import pytest

from reknit.bus import Bus, streams
from reknit.errors import BusUnavailable
from reknit.model.change import Change
from reknit.model.places import Record, Table
from reknit.model.streams import CALLS
from reknit.store.table import Store
from reknit_services.tools.nats_server.process import free_port
from support import servers
from support.servers import as_user
from support.waiting import eventually

LOAD = """
    import os, time
    from reknit import SkillMonitor

    monitor, made = SkillMonitor(), 0
    while not os.path.exists("enough"):
        made += 1
        try:
            monitor.execute(f"skill-{made % 3}", lambda n: 1 / (n % 10), (made,))
        except ZeroDivisionError:
            time.sleep(0.02)
    print(made)
"""


@pytest.fixture(scope="module")
def cluster_binary():
    return servers.for_a_cluster()


@pytest.fixture(scope="module")
def old_binary():
    return servers.from_debian("bookworm")


async def test_a_cluster_loses_its_leader_under_load_and_nothing_else(
    processes, cluster_binary, tmp_path, monkeypatch
):
    cluster = servers.Cluster(processes, cluster_binary, tmp_path)
    await cluster.start()
    env = as_user("operator", **cluster.env)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    await processes.start("run", "ledger", "analyst", **as_user("worker"))
    async with await Bus.connect() as bus:
        assert {info["config"]["num_replicas"] for info in await streams.ours(bus)} == {3}
        leader = (await bus.jetstream(f"STREAM.INFO.{CALLS.name}"))["cluster"]["leader"]

    async def counts():
        skills = (await processes.json("status"))["skills"].values()
        return sum(skill["total_calls"] for skill in skills), sum(skill["total_failures"] for skill in skills)

    async def passes(floor):
        calls, _ = await counts()
        return calls > floor and calls

    agent = processes.python(LOAD, **as_user("agent"))
    before = await eventually(partial(passes, 200), timeout=60)
    await cluster.servers[leader].kill()
    await eventually(partial(passes, before + 1500), timeout=120)
    (processes.workspace / "enough").touch()
    made = int((await agent.wait()).out)

    await processes.python("import reknit; reknit.SkillMonitor().flush()", **as_user("agent")).wait()
    await eventually(partial(passes, made - 1), timeout=60)
    assert await counts() == (made, made // 10)


class Total(Record):
    count: int = 0


async def test_racing_writes_to_a_replicated_record_lose_nothing(
    processes, cluster_binary, tmp_path, monkeypatch
):
    cluster, totals = servers.Cluster(processes, cluster_binary, tmp_path), Table("totals", Total)
    await cluster.start()
    for name, value in as_user("operator", **cluster.env).items():
        monkeypatch.setenv(name, value)

    async def add(store):
        for _ in range(20):
            await store.update("one", lambda total, _: Change(Total((total or Total()).count + 1)))

    async def is_ready():
        await streams.ensure(bus, totals, replicas=3)
        return (await bus.jetstream(f"STREAM.INFO.{totals.stream}"))["cluster"].get("leader")

    async with await Bus.connect() as bus:
        await eventually(is_ready, 90, every=0.2)
        await asyncio.gather(*(add(Store(bus, totals)) for _ in range(5)))
        assert await Store(bus, totals).get("one") == Total(100)
        twins = (bus.store(totals.subject("two"), b"{}", headers={"Nats-Msg-Id": "same"}) for _ in range(20))
        assert len(set(await asyncio.gather(*twins))) == 1


async def test_a_cluster_of_nats_2_9_is_refused(processes, old_binary, tmp_path, monkeypatch):
    cluster = servers.Cluster(processes, old_binary, tmp_path)
    await cluster.start()
    for name, value in as_user("operator", **cluster.env).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BusUnavailable, match=r"cluster of NATS 2\.9.*Upgrade its servers to 2\.10"):
        await Bus.connect()
    status, doctor = await processes.run("status"), await processes.run("doctor")
    assert status.code and "Upgrade its servers" in status.err
    assert doctor.code and "Upgrade its servers" in " ".join(doctor.out.split())


async def test_a_lone_leaf_node_of_nats_2_9_is_no_cluster(processes, old_binary, tmp_path):
    address, hub = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config = {"listen": address, "server_name": "edge", "leafnodes": {"remotes": [{"url": f"nats://{hub}"}]}}
    (tmp_path / "nats.conf").write_text(json.dumps(config, indent=1) + "\n")
    await servers.serve(processes, old_binary, tmp_path / "nats.conf")
    async with await Bus.connect(address) as bus:
        assert bus.server_info["version"].startswith("2.9.")


async def test_a_repeat_waits_for_its_twin_to_be_stored_but_not_for_ever(fleet):
    """The answers are scripted, since only newer clusters give them."""
    busy = {"error": {"code": 409, "err_code": 10158, "description": "duplicate message id is in process"}}
    answers = iter([busy, {"seq": 0, "duplicate": True}, {"seq": 7, "duplicate": True}])

    async def answer(message):
        await message.respond(json.dumps(next(answers, busy)).encode())

    bus = await fleet.bus()
    async with bus.subscription("replicated", answer):
        assert await bus.store("replicated", b"") == 7
        with pytest.raises(BusUnavailable, match="in process"):
            await bus.store("replicated", b"")


def identity(prefix):
    return nkeys.from_seed(nkeys.encode_seed(os.urandom(32), prefix))


def jwt(issuer, subject, **claims):
    def encoded(data):
        return base64.urlsafe_b64encode(
            data if isinstance(data, bytes) else json.dumps(data).encode()
        ).rstrip(b"=")

    body = {"iat": 1, "iss": issuer.public_key.decode(), "sub": subject.public_key.decode()}
    body |= {"jti": sha256(subject.public_key).hexdigest(), "nats": {"version": 2, **claims}}
    signed = encoded({"typ": "JWT", "alg": "ed25519-nkey"}) + b"." + encoded(body)
    return (signed + b"." + encoded(issuer.sign(signed))).decode()


async def test_a_credentials_file_gets_a_client_in(processes, nats_binary, tmp_path, monkeypatch):
    operator, account, user = map(
        identity, (nkeys.PREFIX_BYTE_OPERATOR, nkeys.PREFIX_BYTE_ACCOUNT, nkeys.PREFIX_BYTE_USER)
    )
    unlimited = dict.fromkeys(("subs", "data", "payload"), -1)
    address = f"127.0.0.1:{free_port()}"
    config = {
        "listen": address,
        "operator": jwt(operator, operator, type="operator"),
        "resolver": "MEMORY",
        "resolver_preload": {
            account.public_key.decode(): jwt(
                operator, account, type="account", limits=unlimited | {"conn": -1}
            )
        },
    }
    (tmp_path / "nats.conf").write_text(json.dumps(config, indent=1) + "\n")
    await servers.serve(processes, nats_binary, tmp_path / "nats.conf")
    (tmp_path / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{jwt(account, user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed.decode()}\n------END USER NKEY SEED------\n"
    )

    monkeypatch.setenv("NATS_CREDS", str(tmp_path / "missing.creds"))
    assert "NATS_CREDS names" in (await processes.run("status", "--url", address)).err
    monkeypatch.setenv("NATS_CREDS", str(tmp_path / "user.creds"))
    heard = asyncio.Queue()
    async with await Bus.connect(address) as bus, bus.subscription("hello", heard.put):
        await bus.publish("hello", b"in")
        assert (await heard.get()).data == b"in"


async def test_the_embedded_server_stays_on_loopback_without_credentials(processes):
    up = await processes.run("up", "--port", "0", "--http-port", "0", REKNIT_SERVER__HOST="192.0.2.1")
    assert up.code == 1 and "needs credentials" in up.err
