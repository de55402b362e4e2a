"""Putting the proxy in front of the servers in an MCP client's JSON file, and taking it out again."""

import re
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

from reknit.diagnosis import Redactor, secrets_in
from reknit.errors import Rejected
from reknit_services.tools.hook_install import plans
from reknit_services.tools.hook_install.plans import InstallPlan
from reknit_services.tools.mcp_proxy.messages import Json, as_object
from reknit_services.tools.mcp_proxy.session import URL_VARIABLE, is_a_server_name

_HEADER_VARIABLE = "REKNIT_MCP_HEADER_"
_HTTP_TYPES = (None, "http", "streamable-http", "streamableHttp", "streamable_http")
_SIGN_IN_KEYS = ("oauth", "auth", "authProviderType", "headersHelper")
_LOOPBACK = re.compile(r"https?://(?:localhost|127\.[\d.]+|\[::1\])(?:[:/]|$)")
_MAY_HOLD_A_SECRET = re.compile(r"[?@$]|/[\w=-]{20,}")


@dataclass
class Installation:
    """The change to a file, and what becomes of each server in it."""

    plan: InstallPlan = field(default_factory=InstallPlan)
    wrapped: list[str] = field(default_factory=list)
    left_alone: dict[str, str] = field(default_factory=dict)  # with the reason


def install(file: Path, program: str, options: Sequence[str], *, remote: bool = False) -> Installation:
    """Plan to wrap a file's servers with `program`, which is reknit. `options` go to each proxy."""
    before, done = _read(file), Installation()
    if not dict(_server_lists(before)):
        raise Rejected(f'{file} lists no servers under "mcpServers" or "servers", so it was left alone')
    for _, servers in _server_lists(after := deepcopy(before)):
        for name, entry in servers.items():
            if _proxy_options(entry) is not None and _has_moved(entry["command"]):
                entry["command"] = program
                done.wrapped.append(name)
            elif reason := _obstacle(name, entry, remote=remote):
                done.left_alone[name] = reason
            else:
                servers[name] = _wrapped(entry, program, ["--name", name, *options])
                done.wrapped.append(name)
    if done.wrapped:
        done.plan.put(file, plans.in_the_style_of(file, after))
        done.plan.originals[_original(file)] = _without_proxies(file)
    return done


def uninstall(file: Path) -> InstallPlan:
    """Plan to unwrap a file's servers. If nothing else has changed, it is put back byte for byte."""
    plan = InstallPlan(originals={_original(file): None})
    plan.put(file, _without_proxies(file))
    return plan


def without_secrets(diff: str, file: Path) -> str:
    """Return a file's diff without the keys that its servers are given."""
    entries = [as_object(it) for _, servers in _server_lists(_read(file)) for it in servers.values()]
    given = [
        value for it in entries for key in ("env", "headers") for value in as_object(it.get(key)).values()
    ]
    return Redactor().text(diff, secrets_in({"secret": given}))


def _without_proxies(file: Path) -> bytes:
    before, original = _read(file), plans.read(_original(file))
    earlier = dict(_server_lists(original))
    for place, servers in _server_lists(after := deepcopy(before)):
        for name, entry in servers.items():
            servers[name] = _unwrapped(entry, as_object(earlier.get(place, {}).get(name)))
    if after == before:
        return file.read_bytes()
    return _original(file).read_bytes() if after == original else plans.in_the_style_of(file, after)


def _original(file: Path) -> Path:
    return plans.original_of(file.resolve()).with_suffix(".mcp.json")  # the hooks may keep one of their own


def _read(file: Path) -> Json:
    if not file.is_file():
        raise Rejected(f"there is no file {file}")
    return plans.read(file)


def _server_lists(config: Json) -> Iterator[tuple[tuple[str, ...], Json]]:
    """Yield each object of servers with its place. Claude Code has one for each project too."""
    places: dict[tuple[str, ...], Any] = {(key,): config.get(key) for key in ("mcpServers", "servers")}
    for folder, project in as_object(config.get("projects")).items():
        places["projects", folder] = as_object(project).get("mcpServers")
    yield from (
        (place, servers) for place, servers in places.items() if servers and isinstance(servers, dict)
    )


def _obstacle(name: str, entry: Any, *, remote: bool) -> str | None:
    """Return why an entry is not to be wrapped, if anything stands in the way."""
    entry = as_object(entry)
    command, arguments, url = entry.get("command"), entry.get("args", []), entry.get("url")
    if _proxy_options(entry) is not None:
        return "it already goes through the proxy"
    if name == "reknit" or _after_reknit_mcp(entry) is not None:
        return "it is reknit's own server"
    if name.startswith("-") or not is_a_server_name(name):
        return "its name cannot be part of a skill's"
    if not all(isinstance(entry.get(key, {}), dict) for key in ("env", "headers")):
        return 'its "env" or "headers" is not an object'
    if command and isinstance(command, str) and url is None and entry.get("type") in (None, "stdio", "local"):
        if not isinstance(arguments, list):
            return 'its "args" is not a list'
        is_a_line = " " in command and not arguments and not Path(command).exists()
        return 'its "command" is a whole line; move the arguments to "args"' if is_a_line else None
    if command or not isinstance(url, str):
        return 'it needs either a "command" or a "url"'
    if entry.get("type") not in _HTTP_TYPES or url.partition("?")[0].rstrip("/").endswith("/sse"):
        return "the proxy speaks only stdio and streamable HTTP"
    if any(map(entry.get, _SIGN_IN_KEYS)):
        return "the client signs in to it, which the proxy cannot do"
    if not (remote or entry.get("headers") or _LOOPBACK.match(url)):
        return "it may need a sign-in, which the proxy cannot do; if it needs none, add --remote"
    return None


def _wrapped(entry: Json, program: str, options: list[str]) -> Json:
    arguments = ["mcp", "proxy", *options]
    if "url" not in entry:
        return entry | {
            "command": program,
            "args": [*arguments, "--", entry["command"], *entry.get("args", [])],
        }
    variables = {}  # since other users can read a command line
    if _MAY_HOLD_A_SECRET.search(entry["url"]):
        variables[URL_VARIABLE] = entry["url"]
    else:
        arguments += ["--server", entry["url"]]
    for number, (header, value) in enumerate(entry.get("headers", {}).items(), 1):
        variables[f"{_HEADER_VARIABLE}{number}"] = value
        arguments += ["--header", f"{header}={_HEADER_VARIABLE}{number}"]
    kept = {key: value for key, value in entry.items() if key not in ("url", "headers")}
    kept |= {"type": "stdio"} if "type" in entry else {}
    kept |= {"command": program, "args": arguments}
    return kept | ({"env": entry.get("env", {}) | variables} if variables else {})


def _unwrapped(entry: Any, original: Json) -> Any:
    """Return an entry without its proxy. `original` settles only the spelling, such as an empty list."""
    if (options := _proxy_options(entry)) is None:
        return entry
    plain, variables = dict(entry), dict(as_object(entry.get("env")))
    if command := entry["args"][entry["args"].index("--") + 1 :] if "--" in entry["args"] else []:
        plain |= {"command": command[0], "args": command[1:]}
    else:
        pairs = list(pairwise(options))
        headers = [str(value).partition("=")[::2] for option, value in pairs if option == "--header"]
        url = dict(pairs).get("--server") or variables.pop(URL_VARIABLE, None)
        if not url or not all(variable in variables for _, variable in headers):
            return entry  # written by hand, with values that are not in this file
        del plain["command"]
        plain |= {"url": url, "args": [], "headers": {name: variables[it] for name, it in headers}}
        plain["env"] = {name: it for name, it in variables.items() if not name.startswith(_HEADER_VARIABLE)}
        plain |= {"type": original.get("type", "http")} if "type" in entry else {}
    optional = ("args",) if command else ("args", "env", "headers")
    return {key: value for key, value in plain.items() if value or key not in optional or key in original}


def _proxy_options(entry: Any) -> list[str] | None:
    """Return the options of the proxy that an entry starts, or None if it starts none."""
    words = _after_reknit_mcp(as_object(entry))
    if not words or words[0] != "proxy":
        return None
    return words[1 : words.index("--") if "--" in words else None]


def _after_reknit_mcp(entry: Json) -> list[str] | None:
    """Return what follows `reknit mcp` in an entry's command, which a launcher may begin."""
    arguments = entry.get("args")
    words = [str(it) for it in (entry.get("command"), *(arguments if isinstance(arguments, list) else ()))]
    for place, word in enumerate(words):
        if Path(word).name in ("reknit", "reknit_services.cli") and words[place + 1 : place + 2] == ["mcp"]:
            return words[place + 2 :]
    return None


def _has_moved(command: Any) -> bool:
    path = Path(str(command))
    return path.name == "reknit" and path.is_absolute() and not path.exists()
