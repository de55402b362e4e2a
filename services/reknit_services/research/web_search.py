"""Asking the operator's search provider. Only addresses are taken from it: pages are read first-hand."""

import asyncio
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import httpx2 as httpx
import msgspec

from reknit.diagnosis import REDACTED
from reknit.diagnosis.retry_after import from_header
from reknit.errors import ReknitError
from reknit.settings.evolve import ResearchSettings
from reknit.util import times
from reknit.util.backoff import Backoff
from reknit.util.text import one_line
from reknit_services.research.rules import page_text

_RESULTS = 8
_AT_ONCE = 3
_TRIES = 3
_LONGEST_WAIT = 30  # seconds
_BUSY = (429, 500, 502, 503, 504)
_HOSTED = {"exa": "https://api.exa.ai", "tavily": "https://api.tavily.com"}


class SearchFailed(ReknitError):
    """The provider gave no results."""


class _Result(msgspec.Struct):
    url: str | None = None


class _Reply(msgspec.Struct):
    results: list[_Result]
    unresponsive_engines: list[list[str]] = []  # SearXNG's: each one's name, and why


class Searches(NamedTuple):
    results: dict[str, list[str]]  # of each query that was answered
    problems: list[str]  # for people


async def search(settings: ResearchSettings, queries: Sequence[str]) -> Searches:
    """Run the queries. It raises `SearchFailed` only if none was answered."""
    turns = asyncio.Semaphore(_AT_ONCE)
    failures: list[str] = []
    silent: dict[str, str] = {}

    async def ask(query: str) -> list[str] | None:
        try:
            async with turns:
                response = await _send(client, settings, query)
            if not response.is_success:
                failures.append(_refusal(settings, response))
                return None
            reply = msgspec.json.decode(response.content, type=_Reply)
        except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError, TimeoutError) as error:
            failures.append(str(error) or type(error).__name__)
            return None
        engines = {it[0]: ": ".join(it) for it in reply.unresponsive_engines if it}
        if engines and not reply.results:
            failures.append(one_line(f"its engines did not answer ({'; '.join(engines.values())})", 300))
            return None
        silent.update(engines)
        return [result.url for result in reply.results[:_RESULTS] if result.url]

    async with httpx.AsyncClient(timeout=None) as client:
        answers = await asyncio.gather(*map(ask, queries))
    if len(failures) == len(queries):
        raise SearchFailed(f"searching with {settings.provider} failed: {failures[0]}")
    problems = [
        f"{count} of {len(queries)} searches failed: {why}" for why, count in Counter(failures).items()
    ]
    if silent:
        problems.append(one_line(f"Some search engines did not answer: {'; '.join(silent.values())}", 300))
    results = {query: urls for query, urls in zip(queries, answers, strict=True) if urls is not None}
    return Searches(results, problems)


async def _send(client: httpx.AsyncClient, settings: ResearchSettings, query: str) -> httpx.Response:
    """Send a query, and again while the provider is busy and the wait that it asks for is short."""
    backoff = Backoff(first=1)
    for tries_left in reversed(range(_TRIES)):
        async with asyncio.timeout(settings.page_seconds):
            response = await client.send(_request(client, settings, query))
        wait = _retry_after(response)
        if not tries_left or response.status_code not in _BUSY or (wait or 0) > _LONGEST_WAIT:
            break
        await asyncio.sleep(backoff.delay() if wait is None else wait)
    return response


def _retry_after(response: httpx.Response) -> float | None:
    with suppress(ValueError):
        return from_header(response.headers.get("retry-after", ""), times.now())
    return None


def _refusal(settings: ResearchSettings, response: httpx.Response) -> str:
    """Return the status, the provider's own reason, and what to do about it."""
    is_a_page = response.text.lstrip().startswith("<")
    said = page_text.read("", response.text[:20_000], html=is_a_page).text
    with suppress(ValueError, LookupError, TypeError):
        said = response.json()
        while isinstance(said, dict):
            said = said.get("detail") or said.get("error") or said["message"]
    reason = str(said)
    if key := os.environ.get(_key_variable(settings), "").strip():
        reason = reason.replace(key, REDACTED)
    wait = _retry_after(response)
    parts = [
        f"HTTP {response.status_code}",
        reason and f" ({one_line(reason, 200)})",
        f"; it asks for a wait of {wait:.0f} s" if wait else "",
        _hint(settings, response.status_code),
    ]
    return "".join(parts)


def _request(client: httpx.AsyncClient, settings: ResearchSettings, query: str) -> httpx.Request:
    url = (settings.url or _HOSTED[str(settings.provider)]).rstrip("/").removesuffix("/search") + "/search"
    if settings.provider == "searxng":
        return client.build_request("GET", url, params={"q": query, "format": "json"})
    if not (key := os.environ.get(_key_variable(settings), "").strip()):
        raise SearchFailed(f"searching with {settings.provider} needs a key in {_key_variable(settings)}")
    if settings.provider == "exa":
        headers, count = {"x-api-key": key}, "numResults"
    else:
        headers, count = {"Authorization": f"Bearer {key}"}, "max_results"
    return client.build_request("POST", url, headers=headers, json={"query": query, count: _RESULTS})


def _key_variable(settings: ResearchSettings) -> str:
    return settings.api_key_env or f"{settings.provider}_API_KEY".upper()


def _hint(settings: ResearchSettings, status: int) -> str:
    if settings.provider == "searxng":
        remedies = {403: "add json to search.formats", 429: "set server.limiter to false"}
        return f"; {remedies[status]} in its settings.yml" if status in remedies else ""
    return f"; check the key in {_key_variable(settings)}" * (status in (401, 403))
