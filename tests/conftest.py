import os

import pytest
from hypothesis import HealthCheck, settings

from reknit.client import offline
from reknit_services.tools.nats_server import Server, provide
from support.fleet import Fleet
from support.processes import Processes

settings.register_profile("tests", deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
settings.load_profile("tests")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """In CI a skip is a failure, so that a green run has used the sandbox, Node and the browser."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"A test may not be skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def nats_binary():
    return provide(os.environ.get("REKNIT_SERVER__BINARY"))


@pytest.fixture(autouse=True)
def home(request, tmp_path, monkeypatch):
    """Keeps each test away from the user's own fleet, and each unit test away from nats-server."""
    if request.path.parent.name == "unit":
        assert "nats_binary" not in request.fixturenames, "A test that needs a server goes in tests/workers."
        nats_binary = tmp_path / "unit-tests-have-no-nats-server"
    else:
        nats_binary = request.getfixturevalue("nats_binary")
    for name in [name for name in os.environ if name.startswith(("REKNIT_", "NATS_", "OPENCLAW_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("REKNIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("REKNIT_SERVER__BINARY", str(nats_binary))
    monkeypatch.setenv("REKNIT_LESSONS__EMBEDDINGS", "false")  # tests of the model turn it on
    monkeypatch.setattr(offline, "is_a_test_run", lambda: False)  # these tests are of what agents really do
    return tmp_path / "home"


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
async def server(tmp_path, monkeypatch, nats_binary):
    """A real nats-server, which this process and its children find through REKNIT_URL."""
    server = Server(nats_binary, tmp_path / "server", port=0)
    await server.start()
    monkeypatch.setenv("REKNIT_URL", server.url)
    yield server
    await server.stop()


@pytest.fixture
async def fleet(server, workspace):
    fleet = Fleet(server, workspace)
    yield fleet
    await fleet.close()


@pytest.fixture
def processes(workspace, tmp_path):
    (tmp_path / "logs").mkdir()
    processes = Processes(workspace, tmp_path / "logs")
    yield processes
    processes.close()
