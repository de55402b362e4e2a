"""The pages of docs/reference/ that come from the code. Run this file to rewrite them."""

import inspect
import json
import re
from pathlib import Path
from typing import get_args

import msgspec
from cyclopts import App
from pydantic import BaseModel

import reknit
from reknit.model.calls import Call
from reknit.model.circuits import CircuitView
from reknit.model.dead_letters import DeadLetter
from reknit.model.events import AnyEvent, Event
from reknit.model.lessons import Entry
from reknit.model.nodes import Heartbeat
from reknit.model.orders import Delivery, NewOrder
from reknit.model.outcomes import Feedback, Report
from reknit.runtime.endpoints import Api
from reknit.settings import MonitorConfig, Settings
from reknit.settings.section import LOCAL
from reknit_services.common.discovery import module_names, modules
from reknit_services.tools import workers

FOLDER = Path(__file__).parents[2] / "docs/reference"
NOTE = "<!-- Written by tests/support/reference.py. -->\n"
API = """# Requests and events

## Requests

Send a JSON object to `reknit.api.<name>`; bold fields are required. The reply is the JSON that the
matching command prints. A refusal has the header `Nats-Service-Error-Code` (400, 404, 500, or 503 for
"try again") and the body `{{"error": "..."}}`. The console's Fleet page shows each `<workspace>` id.

{}
## Events

Each is published on `reknit.event.<type>.<name>`, with the [common fields](subjects.md) and these.

{}"""
SETTINGS = """# Settings

Flags win over the environment (`REKNIT_MONITOR__FAIL_THRESHOLD=3`; JSON for a list), which wins over
`reknit.toml` in the workspace. The file is optional, and `reknit init` writes a commented one. Each
section is explained on its feature's page. `[skills.NAME]` also takes any `[monitor]` setting.

Fleet settings are published to the bus; workspace settings never leave the machine.

{}"""
COMMANDS = """# Commands

`reknit COMMAND --help` explains each flag. Commands take `--url` and `--workspace`, and those that
show something take `--json`. Exit 0 means done, 1 failed or refused, 2 wrong usage; `exec` passes its
command's code through.

{}"""
PYTHON = """# Python

All of these import from `reknit`. They are explained under [the monitor](../monitor.md),
[orders](../orders.md), [lessons](../lessons.md) and [frameworks](../integrations/python.md).

{}"""
SCHEMAS = {
    "call": Call,
    "report": Report,
    "feedback": Feedback,
    "heartbeat": Heartbeat,
    "submission": NewOrder,
    "order": Delivery,
    "event": AnyEvent,
    "dead-letter": DeadLetter,
    "circuit": CircuitView,
    "lesson": Entry,
}


def table(headings, rows):
    lines = (headings, ["---"] * len(headings), *rows)
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def fields(kind, without=()):
    listed = [field for field in msgspec.structs.fields(kind) if field.name not in without]
    return ", ".join(f"**`{it.name}`**" if it.required else f"`{it.name}`" for it in listed)


def first_sentence(thing):
    return " ".join(inspect.cleandoc(thing.__doc__ or "").split("\n\n")[0].split())


def descendants(kind):
    return {kind}.union(*map(descendants, kind.__subclasses__()))


def api():
    hosted = workers.load(workers.names())
    endpoints = [
        (f"`{endpoint.name}{'.<workspace>' if worker.local else ''}`", worker.name, fields(endpoint.request))
        for worker in hosted
        for job in worker.jobs
        if isinstance(job, Api)
        for endpoint in job.answers
    ]
    ours = [kind for kind in descendants(Event) if kind.__module__.startswith("reknit")]
    events = [
        (f"`{kind.__struct_config__.tag}`", fields(kind, Event.__struct_fields__).replace("**", ""))
        for kind in ours
        if "." in kind.__struct_config__.tag
    ]
    return API.format(
        table(("Name", "Worker", "Fields"), sorted(endpoints)),
        table(("Type", "Its own fields"), sorted(events)),
    )


def settings_in(section, prefix="", local=False):
    for name, field in section.model_fields.items():
        is_local = local or LOCAL in field.metadata
        inner = [it for it in (field.annotation, *get_args(field.annotation)) if inspect.isclass(it)]
        inner = next((it for it in inner if issubclass(it, BaseModel)), None)
        if inner:
            suffix = "" if inner is field.annotation else ".NAME" if "dict" in str(field.annotation) else "[]"
            rows = settings_in(inner, f"{prefix}{name}{suffix}.", is_local)
            yield from (
                row
                for row in rows
                if name != "skills" or row[0].split(".")[-1][:-1] not in MonitorConfig.model_fields
            )
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = "" if default in (None, (), [], {}) else f"`{json.dumps(default)}`"
            yield f"`{prefix}{name}`", shown, "workspace" if is_local else "fleet"


def settings():
    return SETTINGS.format(table(("Setting", "Default", "Scope"), settings_in(Settings)))


def usage(name, function):
    words = [f"reknit {name}"]
    for it in inspect.signature(function).parameters.values():
        renamed = [
            name
            for note in getattr(it.annotation, "__metadata__", ())
            for name in getattr(note, "name", None) or ()
        ]
        flag = [*renamed, it.name][0].strip("-_").replace("_", "-")
        word = f"--{flag}" if it.kind is it.KEYWORD_ONLY else flag.upper()
        if it.name not in ("options", "where"):
            words.append(
                f"{word}..."
                if it.kind is it.VAR_POSITIONAL
                else word
                if it.default is it.empty
                else f"[{word}]"
            )
    return f"`{' '.join(words)}`", first_sentence(function)


def usages(name, command):
    if not isinstance(command, App):
        return [usage(name, command)]
    named = {word: command[word].default_command for word in command if not word.startswith("-")}
    rows = [usage(f"{name} {word}", function) for word, function in named.items()]
    if command.default_command and command.default_command not in named.values():
        rows.insert(
            0,
            (
                usage(name, command.default_command)[0],
                first_sentence(command.default_command) or command.help,
            ),
        )
    return rows


def cli():
    package = "reknit_services.cli.commands"
    commands = zip(module_names(package), modules(package), strict=True)
    rows = (row for name, it in commands for row in usages(name.rstrip("_"), it.command))
    return COMMANDS.format(table(("Command", "What it does"), rows))


def signature(name, function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return f"`{name}`"
    bare = inspect.Signature([it.replace(annotation=it.empty) for it in parameters if it.name != "self"])
    return (
        f"`{'await ' * inspect.iscoroutinefunction(function)}{name}{re.sub('<factory>', '...', str(bare))}`"
    )


def python():
    rows = []
    for name in sorted(reknit.__all__):
        thing = getattr(reknit, name)
        rows.append(
            (f"`{name}`" if thing is MonitorConfig else signature(name, thing), first_sentence(thing))
        )
        methods = vars(thing).items() if inspect.isclass(thing) else ()
        rows += [
            (signature(f"{name}.{word}", it), first_sentence(it))
            for word, it in methods
            if inspect.isfunction(it)
            and not word.startswith("_")
            and "reknit's own use" not in first_sentence(it)
        ]
    return PYTHON.format(table(("Name", "Note"), rows))


def pages():
    schemas = {
        f"schemas/{name}.json": json.dumps(msgspec.json.schema(it), indent=1) + "\n"
        for name, it in SCHEMAS.items()
    }
    return schemas | {f"{page.__name__}.md": NOTE + page() for page in (api, settings, cli, python)}


if __name__ == "__main__":
    (FOLDER / "schemas").mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
