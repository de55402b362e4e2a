"""The console, hosted in the test's process, as an agent reaches it."""

from contextlib import asynccontextmanager

import httpx2 as httpx

from reknit.util import paths
from support.calls import MONITOR

TOKENS = {"token": "console-token-0123456789", "intake_token": "intake-token-0123456789"}
OPERATOR, AGENT = ({"Authorization": f"Bearer {token}"} for token in TOKENS.values())


@asynccontextmanager
async def agents_client(fleet, *workers, **settings):
    await fleet.start("console", *MONITOR, *workers, console={"port": 0, **TOKENS}, **settings)
    address = paths.console_file().read_text().partition("/?")[0]
    async with httpx.AsyncClient(base_url=address, headers=AGENT, trust_env=False, timeout=None) as client:
        yield client
