"""Fetching pages that strangers chose: bounded in size and time, and only from public addresses."""

import asyncio
import socket
import zlib
from collections.abc import Awaitable, Callable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import httpx2 as httpx
from w3lib.encoding import html_to_unicode

from reknit import __version__
from reknit.errors import Rejected
from reknit.settings.evolve import ResearchSettings
from reknit_services.research.rules import page_text
from reknit_services.research.rules.page_text import Page

Resolver = Callable[[str], Awaitable[list[str]]]

_REDIRECTS = 5
_LONGEST_URL = 1000
_HEADERS = {"User-Agent": f"reknit/{__version__}", "Accept-Encoding": "gzip"}
_CARRY_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"), ip_network("::/96"))


async def _system_resolver(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]


def is_allowed(address: str, settings: ResearchSettings) -> bool:
    ip = ip_address(address)
    if not isinstance(settings.allow_private, bool) and any(ip in net for net in settings.allow_private):
        return True
    if isinstance(ip, IPv6Address):
        ip = IPv4Address(int(ip) % 2**32) if any(ip in net for net in _CARRY_IPV4) else ip.sixtofour or ip
    return settings.allow_private is True or (ip.is_global and not ip.is_multicast)


class Fetcher:
    """A reader of pages. It connects to the address that it checked, so a name cannot resolve twice."""

    def __init__(self, settings: ResearchSettings, resolve: Resolver = _system_resolver) -> None:
        self._settings = settings
        self._resolve = resolve
        self._tls = httpx.create_ssl_context()

    async def fetch(self, url: str) -> Page | str:
        """Return the page, or why there is none."""
        try:
            async with asyncio.timeout(self._settings.page_seconds):
                target = httpx.URL(url)
                for _ in range(_REDIRECTS + 1):
                    if isinstance(found := await self._visit(target.copy_with(fragment=None)), Page):
                        return found
                    target = found
                return "it redirects too often"
        except TimeoutError:
            return f"it did not arrive within {self._settings.page_seconds:g} s"
        except (
            Rejected,
            httpx.HTTPError,
            httpx.InvalidURL,
            OSError,
            ValueError,
            LookupError,
            zlib.error,
        ) as error:
            return str(error) or type(error).__name__

    async def _visit(self, url: httpx.URL) -> Page | httpx.URL:
        if url.scheme not in ("http", "https") or not url.host or url.userinfo:
            raise Rejected("only http and https addresses without credentials are fetched")
        if len(str(url)) > _LONGEST_URL:
            raise Rejected("the address is too long")
        host = url.raw_host.decode()
        addresses = await self._resolve(host)
        if not all(is_allowed(address, self._settings) for address in addresses):
            raise Rejected(f"{host} is a private address; see `allow_private` under [research]")
        # A client of its own, so that no connection made for one name serves another; and no proxy.
        async with httpx.AsyncClient(verify=self._tls, trust_env=False, timeout=None) as client:
            for address in addresses:
                request = client.build_request(
                    "GET",
                    url.copy_with(host=address),
                    headers=_HEADERS | {"Host": url.netloc.decode()},
                    extensions={"sni_hostname": host},
                )
                try:
                    return await self._read(url, await client.send(request, stream=True))
                except httpx.ConnectError:
                    if address == addresses[-1]:
                        raise
        raise Rejected(f"{host} has no address")

    async def _read(self, url: httpx.URL, response: httpx.Response) -> Page | httpx.URL:
        if response.has_redirect_location:
            return url.join(response.headers["location"])
        if not response.is_success:
            raise Rejected(f"HTTP {response.status_code}")
        kind = response.headers.get("content-type", "text/html").lower()
        if not any(word in kind for word in ("text/", "json", "xml")):
            raise Rejected(f"it is not text, but {kind[:60]}")
        limit, body = self._settings.page_bytes, b""
        async for chunk in response.aiter_raw():
            if len(body := body + chunk) >= limit:
                break
        if response.headers.get("content-encoding") == "gzip":
            body = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(body, limit)
        _, text = html_to_unicode(kind, body[:limit])
        text = text.encode(errors="replace").decode()  # some codecs leave lone surrogates
        return await asyncio.to_thread(page_text.read, str(url), text, html="html" in kind)
