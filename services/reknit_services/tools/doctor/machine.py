"""The checks of this machine, which need no bus."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from reknit.client.spool import Spool
from reknit.embedding import model_files, onnx_model
from reknit.errors import Rejected, SettingsError
from reknit.lessons import semantic
from reknit.settings import Settings
from reknit.settings.builder import NO_CODER
from reknit.settings.loader import FILE_NAME
from reknit.util import paths, shell
from reknit.util.text import one_line, plural
from reknit.util.times import ago
from reknit_services.common import llm, sandbox
from reknit_services.common.staging import gates as detection
from reknit_services.common.staging import stage
from reknit_services.hooks import event_spool, hook, last_seen
from reknit_services.tools.doctor import Checkup
from reknit_services.tools.hook_install import plans, runtimes

_APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_FIND_MODULE = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"
_BUILT_INS = ("cd", "export", "set", "source", ".", "exec", "exit", "if", "for", "!", ":")


def settings_file(workspace: Path, settings: Settings) -> Iterator[Checkup]:
    file = workspace / FILE_NAME
    yield Checkup(
        "settings", "ok", f"{file} is valid" if file.exists() else f"No {FILE_NAME}: defaults apply"
    )
    for name, skill in settings.skills.items():
        for path in (it for it in skill.paths if not (workspace / it).exists()):
            remedy = f"Correct `path` under [skills.{name}]."
            yield Checkup(f"skill {name}", "failed", f"{workspace / path} does not exist", remedy)


def gates(workspace: Path, settings: Settings) -> Iterator[Checkup]:
    """Check that each gate's program exists. None is run."""
    known = settings.gates or detection.detect(workspace)
    if not known:
        remedy = 'Builds need one. In reknit.toml, under [gates], set `test = "COMMAND"`.'
        yield Checkup("gates", "warning", "None is set, and none was detected", remedy)
    for name, gate in known.items():
        if missing := _missing_program(gate.command, workspace, stage.search_path(workspace)):
            detail, remedy = f"{missing} was not found", f"Install it, or change `{name}` under [gates]."
            yield Checkup(f"gate {name}", "failed" if settings.gates else "warning", detail, remedy)
        else:
            yield Checkup(f"gate {name}", "ok", gate.command + ("" if settings.gates else " (detected)"))


async def coder(workspace: Path, settings: Settings) -> Checkup:
    chosen = settings.coder
    if not chosen.configured:
        return Checkup("coder", "warning", "None, so nothing can be built or repaired", NO_CODER)
    if chosen.use == "model":
        try:
            await llm.model(settings.model)
        except SettingsError as error:
            return Checkup("coder", "failed", "The model cannot be used", str(error))
        return Checkup("coder", "ok", f"The model {settings.model.name}")
    command = shlex.join(chosen.command or [str(chosen.use)])
    if missing := _missing_program(command, workspace, sandbox.search_path()):
        return Checkup("coder", "failed", f"{missing} was not found", "Install it, or change [coder].")
    if chosen.use == "codex" and None in (chosen.input_price, chosen.output_price):
        remedy = "Under [coder], set `input_price` and `output_price`."
        return Checkup("coder", "failed", "Codex has no prices, so no spending cap can hold", remedy)
    return Checkup("coder", "ok", command)


def embeddings(workspace: Path, settings: Settings) -> Checkup:
    model, by_words = semantic.index_for(settings.lessons.embeddings, workspace), "Found by their words alone"
    if not settings.lessons.embeddings:
        return Checkup("lessons", "ok", f"{by_words}, as set")
    if model is None:
        return Checkup("lessons", "warning", f"{by_words}, which misses some", onnx_model.INSTALL_HINT)
    try:
        onnx_model.Model(*model_files.fetch(model.name))
    except Exception as error:  # the libraries raise plain exceptions
        remedy = "Under [lessons], set `embeddings` to a folder that holds a model, or to false."
        return Checkup("lessons", "warning", f"{by_words}: {one_line(str(error))}", remedy)
    return Checkup("lessons", "ok", f"Found by words, and by meaning with {model.name}")


async def bubblewrap() -> Checkup:
    if program := await sandbox.bubblewrap():
        return Checkup("sandbox", "ok", program)
    exposed = "so code that a model wrote is not isolated"
    if shutil.which("bwrap"):
        remedy = "Allow unprivileged user namespaces, or run the builder outside a container."
        if _APPARMOR_LIMIT.exists() and _APPARMOR_LIMIT.read_text().strip() == "1":
            remedy = (
                "AppArmor restricts user namespaces here, as it does by default from Ubuntu 24.04. "
                "Give bwrap a profile that allows `userns`, as docs/operations.md shows."
            )
        return Checkup("sandbox", "warning", f"bubblewrap does not work here, {exposed}", remedy)
    return Checkup("sandbox", "warning", f"No bubblewrap, {exposed}", "On Linux, install bubblewrap.")


def spool() -> Checkup:
    calls, remedy = Spool(paths.home()), "Start `reknit up`, which sends what is waiting."
    if dropped := calls.dropped().total():
        return Checkup("spool", "failed", f"It was full, and dropped {plural(dropped, 'call')}", remedy)
    size, events = calls.size(), len(event_spool.waiting())
    if size or events:
        detail = f"{size:,} bytes of calls and {plural(events, 'other event')} are waiting"
        return Checkup("spool", "warning", detail, remedy)
    return Checkup("spool", "ok", "Empty")


def agent_runtimes(workspace: Path) -> Iterator[Checkup]:
    targets = {
        runtimes.find(name, workspace, user=user).file: (name, user) for name, user in runtimes.EVERYWHERE
    }
    found = [_runtime(name, runtimes.find(name, workspace, user=user)) for name, user in targets.values()]
    yield from filter(None, found)
    if not any(found):
        yield Checkup("runtimes", "ok", "None is plugged in; `reknit install` does that")
    elif hook.ask(b"no payload", 5) is None:
        detail = f"No hooks worker answers in {hook.folder()}, so agents get no lessons or refusals"
        yield Checkup(
            "hooks socket", "failed", detail, "As this user, start `reknit up` or `reknit run hooks`."
        )


def _runtime(name: str, runtime: runtimes.Runtime) -> Checkup | None:
    check, again = f"runtime {name}", f"Run `reknit install {name}` again."
    try:
        command = plans.installed_command(runtime) if plans.mentions_reknit(runtime) else None
    except Rejected as error:
        return Checkup(check, "warning", str(error), "Check that the runtime can read that file.")
    if not command:
        return None
    if not shutil.which(command[0]):
        return Checkup(check, "failed", f"{command[0]} no longer exists", again)
    if any(not path.exists() or path.read_bytes() != data for path, data in runtime.shipped().items()):
        return Checkup(check, "warning", "Its plugin is not this release's", again)
    if heard := last_seen.read(name):
        return Checkup(check, "ok", f"Last heard from {ago(heard)}")
    return Checkup(check, "warning", f"Installed in {runtime.file}, but never heard from", runtime.next_step)


def _missing_program(line: str, workspace: Path, path: str) -> str | None:
    """Return the first program of a shell line if it is not on `path`, or the module that Python lacks."""
    first = next(shell.parse(line, str(workspace), {}), None)
    words = [word for word in first.words if not shell.ASSIGNMENT.match(word)] if first else []
    if not words or words[0] in _BUILT_INS or words[0].startswith(("{", "$")):
        return None
    program = words[0] if "/" not in words[0] else str(workspace / words[0])
    if not (found := shutil.which(program, path=path)):
        return words[0]
    if not (Path(found).name.startswith("python") and words[1:2] == ["-m"] and words[2:]):
        return None
    lookup = [found, "-c", _FIND_MODULE, words[2].partition(".")[0]]
    env = os.environ | {"PYTHONPATH": str(workspace / "src")}
    looked = subprocess.run(lookup, cwd=workspace, env=env, capture_output=True, stdin=subprocess.DEVNULL)
    return words[2] if looked.returncode else None
