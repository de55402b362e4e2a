"""What the commands that `reknit node` and `reknit exec` run are given: an agent's rights, and no more."""

import os
from urllib.parse import quote, urlsplit

from reknit.bus import credentials
from reknit.bus.connection import servers_in, without_credentials
from reknit.errors import Rejected
from reknit.util import paths
from reknit_services.tools.nats_server import accounts

LOGIN = {"NATS_USER", "NATS_PASSWORD", "NATS_TOKEN"}

_CREDENTIALS = (*LOGIN, "NATS_CREDS", "NATS_NKEY", "NATS_INBOX_PREFIX")
_CERTIFICATE = ("NATS_CERT", "NATS_KEY")
_SECRETS = ("REKNIT_OPERATOR_PASSWORD", "REKNIT_WORKER_PASSWORD", "REKNIT_CONSOLE__TOKEN")


def address(url: str | None) -> str | None:
    """Return the bus's address for an agent. It holds an agent's credentials or none."""
    if chosen := os.environ.get("REKNIT_AGENT_URL"):
        return chosen
    if (ours := paths.bus_url(url, as_agent=True)) is None:
        return None
    servers = servers_in(ours)
    user, password, _ = credentials.login(servers[0])
    if user != "agent":
        derived = accounts.password_of("agent", password) if user == "operator" and password else None
        password = os.environ.get("REKNIT_AGENT_PASSWORD") or derived
    login = f"agent:{quote(password, safe='')}@" if password else ""
    return ",".join(without_credentials(it).replace("://", f"://{login}", 1) for it in servers)


def variables(url: str) -> dict[str, str]:
    """Return an address as variables: whole, and in parts for clients that take no credentials in one."""
    servers = servers_in(url)
    user, password, token = credentials.login(servers[0]) if "@" in servers[0] else (None, None, None)
    login = {"NATS_USER": user, "NATS_PASSWORD": password, "NATS_TOKEN": token}
    address = {"NATS_URL": url, "NATS_SERVERS": without_credentials(",".join(servers))}
    return address | {name: value for name, value in login.items() if value}


def environment(url: str | None) -> dict[str, str]:
    """Return this process's variables, with its own credentials replaced by an agent's."""
    given = address(url)
    has_login = given is not None and "@" in urlsplit(given).netloc  # or a certificate may be the login
    withheld = (*_CREDENTIALS, *_SECRETS, *(() if has_login else _CERTIFICATE))
    env = {name: value for name, value in os.environ.items() if name not in withheld}
    if given and (url or "REKNIT_URL" in env or "REKNIT_AGENT_URL" in env):
        env["REKNIT_URL"] = given
    if given and "NATS_URL" in env:
        env["NATS_URL"] = given
    if given and "NATS_SERVERS" in env:
        env |= variables(given)
    return env | {"REKNIT_AGENT": "1"}


def check(subject: str) -> None:
    """Refuse an agent's request that is an operator's: in clear words, and even on a bus with no users."""
    if paths.is_agent() and not os.environ.get("REKNIT_AGENT_URL") and not accounts.agents_may_ask(subject):
        raise Rejected(
            f"{subject} is for a person, and this command runs under `reknit node` or `reknit exec`"
        )
