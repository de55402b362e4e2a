"""The pages of docs/reference/ that come from the code. Run this file to rewrite them."""

import inspect
import json
import re
import textwrap
from dataclasses import fields as dataclass_fields
from dataclasses import is_dataclass
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Literal, get_args, get_origin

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
from reknit.runtime.subscription import Subscription
from reknit.runtime.triggers import Listener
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
HANDLERS = """# Who handles which subject

These tables list what each worker subscribes to and answers. A *subscription* reads a stream in order from
a checkpoint, which is stored under the name shown. A *listener* gets messages that no stream holds, at most
once. Subjects under `reknit.internal` are the workers' own, and may change.

## Messages

{}
## Requests

Each name follows `reknit.api.`, and [Requests and events](api.md) gives its fields. A local worker belongs
to one workspace, and its requests end in that workspace's id.

{}"""
SETTINGS = """# Settings

Settings live in `reknit.toml` in the workspace. The file is optional, and `reknit init` writes a commented
one. An environment variable such as `REKNIT_MONITOR__FAIL_THRESHOLD=3` overrides the file, and a flag
overrides both. In a variable, write a list as JSON. `reknit settings` shows the values in force.

A *fleet* setting is [published to the bus](../operations.md#settings-for-the-fleet), and a *workspace*
setting never leaves its machine. `[skills.NAME]` also takes the `[monitor]` settings, which then apply to
that skill alone.
{}"""
COMMANDS = """# Commands

`reknit COMMAND --help` explains each flag. Commands take `--url` and `--workspace`, and those that show
something take `--json`. A command exits with 0 when it is done, 1 when it failed or was refused, and 2 for
wrong usage. `reknit exec` passes its command's exit code through.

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


def handlers():
    messages, requests = [], []
    for worker in workers.load(workers.names()):
        for job in worker.jobs:
            if isinstance(job, Subscription | Listener):
                how = f"{type(job).__name__.lower()} `{job.name}`"
                messages += [(f"`{prefix}>`", worker.name, how) for prefix in job.topic.prefixes]
            elif isinstance(job, Api) and job.answers:
                served = ", ".join(sorted(f"`{endpoint.name}`" for endpoint in job.answers))
                requests.append((worker.name + " (local)" * worker.local, served))
    subjects = [
        (subject, "; ".join(f"**{worker}**: {how}" for _, worker, how in rows))
        for subject, rows in groupby(sorted(messages), itemgetter(0))
    ]
    return HANDLERS.format(
        table(("Subject", "Handled by"), subjects), table(("Worker", "Answers"), sorted(requests))
    )


def description(section, name):
    """Return the comment that ends a field's line, or else the one on the line above it."""
    lines = textwrap.dedent(inspect.getsource(section)).splitlines()
    at = next(number for number, line in enumerate(lines) if line.startswith(f"    {name}: "))
    found = re.search(r"  # (.+)", lines[at]) or re.fullmatch(r"    # (.+)", lines[at - 1])
    assert found, f"describe {section.__name__}.{name} in a comment on its line"
    return found[1]


def choices(annotation):
    literals = [it for it in (annotation, *get_args(annotation)) if get_origin(it) is Literal]
    values = ", ".join(f"`{value}`" for it in literals for value in get_args(it))
    return f" It is one of {values}." if values else ""


def settings_in(section, heading="", local=False):
    """Yield the TOML table and the row of each setting that a section declares, nested ones included."""
    for name in inspect.get_annotations(section):
        field = section.model_fields[name]
        is_local = local or LOCAL in field.metadata
        inner = [it for it in (field.annotation, *get_args(field.annotation)) if inspect.isclass(it)]
        inner = next((it for it in inner if issubclass(it, BaseModel)), None)
        if inner:
            path = f"{heading.strip('[]')}.{name}".lstrip(".")
            form = {dict: "[{}.NAME]", tuple: "[[{}]]"}.get(get_origin(field.annotation), "[{}]")
            yield from settings_in(inner, form.format(path), is_local)
        else:
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            shown = "" if default in (None, (), [], {}) else f"`{json.dumps(default)}`"
            meaning = description(section, name) + choices(field.annotation)
            scope = "workspace" if is_local else "fleet"
            yield heading, (f"`{name}`", "required" if field.is_required() else shown, scope, meaning)


def settings():
    return SETTINGS.format(
        "".join(
            f"\n## {f'`{heading}`' if heading else 'At the top'}\n\n"
            + table(("Setting", "Default", "Scope", "Meaning"), (row for _, row in rows))
            for heading, rows in groupby(settings_in(Settings), itemgetter(0))
        )
    )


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
        if it.name in ("options", "where"):
            continue
        if is_dataclass(it.default):  # a group of flags
            words += [f"[--{flag.name.replace('_', '-')}]" for flag in dataclass_fields(it.default)]
        else:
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
    return schemas | {f"{page.__name__}.md": NOTE + page() for page in (api, handlers, settings, cli, python)}


if __name__ == "__main__":
    (FOLDER / "schemas").mkdir(exist_ok=True)
    for name, text in pages().items():
        (FOLDER / name).write_text(text)
