"""Asking the operator's search provider. Only addresses are taken from it: pages are read first-hand."""

import asyncio
import os
from collections.abc import Sequence

import httpx2 as httpx
import msgspec

from reknit.errors import ReknitError
from reknit.settings.evolve import ResearchSettings

_RESULTS = 8
_AT_ONCE = 3
_HOSTED = {"exa": "https://api.exa.ai", "tavily": "https://api.tavily.com"}


class SearchFailed(ReknitError):
    """The provider gave no results."""


class _Result(msgspec.Struct):
    url: str | None = None


class _Reply(msgspec.Struct):
    results: list[_Result]


async def search(settings: ResearchSettings, queries: Sequence[str]) -> dict[str, list[str]]:
    """Return the results of each query that was answered. It fails only if none was."""
    turns = asyncio.Semaphore(_AT_ONCE)
    failures: list[str] = []

    async def ask(query: str) -> list[str] | None:
        try:
            async with turns, asyncio.timeout(settings.page_seconds):
                response = await client.send(_request(client, settings, query))
            if response.is_success:
                results = msgspec.json.decode(response.content, type=_Reply).results
                return [result.url for result in results[:_RESULTS] if result.url]
            failures.append(f"HTTP {response.status_code}{_hint(settings, response.status_code)}")
        except (httpx.HTTPError, httpx.InvalidURL, msgspec.DecodeError, TimeoutError) as error:
            failures.append(str(error) or type(error).__name__)
        return None

    async with httpx.AsyncClient(timeout=None) as client:
        answers = await asyncio.gather(*map(ask, queries))
    if len(failures) == len(queries):
        raise SearchFailed(f"searching with {settings.provider} failed: {failures[0]}")
    return {query: urls for query, urls in zip(queries, answers, strict=True) if urls is not None}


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
        return "; add json to search.formats in its settings.yml" * (status == 403)
    return f"; check the key in {_key_variable(settings)}" * (status in (401, 403))
