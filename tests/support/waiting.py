import asyncio
import inspect
import time

from reknit.errors import ReknitError


async def eventually(probe, timeout=30, every=0.02):
    """The first true value that `probe` gives. It may be async, and may fail or assert until then."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = probe()
            value = await value if inspect.isawaitable(value) else value
            assert value, f"the condition never held; the last value was {value!r}"
        except (AssertionError, ReknitError, OSError, LookupError):
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(every)
        else:
            return value
