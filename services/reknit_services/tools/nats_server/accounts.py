"""The users of `reknit up`'s server. `accounts.conf` here is a copy of the one in `deploy/nats`."""

import json
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from hashlib import sha256
from importlib.resources import files as resources
from pathlib import Path

from reknit.errors import ReknitError
from reknit.model.outcomes import FEEDBACK

NAME = "REKNIT"
UNNAMED = "$G"  # the account of a server that has one token and no users


def password_of(user: str, operators: str) -> str:
    """Derive a user's password, one way, from the operator's, who can thus give out other addresses."""
    return operators if user == "operator" else sha256(f"{user} {operators}".encode()).hexdigest()[:48]


def configuration(operators_password: str, trusted: Iterable[str]) -> str:
    """Return the shipped accounts' config. It renames what agents say under a trusted node's name."""
    text = re.sub(
        r"\$REKNIT_(\w+)_PASSWORD",
        lambda user: json.dumps(password_of(user[1].lower(), operators_password)),
        _shipped(),
    )
    renamed = {FEEDBACK.subject(node): FEEDBACK.subject(f"{node[:100]}-agent") for node in trusted}
    mappings = "".join(f"{json.dumps(old)}: {json.dumps(new)}, " for old, new in renamed.items())
    return text.replace("mappings {", "mappings {" + mappings, 1)


def agents_may_ask(subject: str) -> bool:
    imported = re.findall(r'{service: {account: REKNIT, subject: "(reknit\.api\.[^"]+)"', _shipped())
    return any(fnmatchcase(subject, pattern) for pattern in imported)


def move_store(folder: Path, account: str) -> None:
    """Move the streams to an account's folder, where the server looks for them."""
    wanted, other = (folder / "jetstream" / it for it in (account, UNNAMED if account == NAME else NAME))
    if not any(other.glob("streams/*")):
        return
    if any(wanted.glob("streams/*")):
        raise ReknitError(f"Both {wanted} and {other} hold streams. Move away the one that you do not need.")
    wanted.mkdir(exist_ok=True)
    (other / "streams").replace(wanted / "streams")


def _shipped() -> str:
    return (resources("reknit_services.tools.nats_server") / "accounts.conf").read_text()
