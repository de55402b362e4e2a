"""Parses the command line. Exit 0 means done, 1 failed or refused, 2 wrong usage."""

import os
import signal
import sys
from importlib import import_module

from cyclopts import App, CycloptsError, Parameter

import reknit
from reknit.errors import ReknitError
from reknit.util.text import printable
from reknit_services.common.discovery import module_names

_COMMANDS = "reknit_services.cli.commands"


class UsageError(ReknitError):
    """The arguments parse, but make no sense together."""


def main() -> None:
    arguments = _command_first(sys.argv[1:])
    try:
        _app(arguments)(arguments, exit_on_error=False)
    except CycloptsError:
        sys.exit(2)
    except ReknitError as error:
        print(f"reknit: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        print(f"reknit: {printable(message)}", file=sys.stderr)
        sys.exit(1)


def _app(arguments: list[str]) -> App:
    app = App(
        name="reknit",
        help="Makes a fleet of AI agents heal and improve itself.",
        version=reknit.__version__,
        default_parameter=Parameter(negative=()),
        result_action="print_non_int_sys_exit",
    )
    modules = {module.rstrip("_"): module for module in module_names(_COMMANDS)}
    for name in modules.keys() & arguments[:1] or modules:  # only the chosen one, for a quick start
        app.command(import_module(f"{_COMMANDS}.{modules[name]}").command, name=name)
    return app


def _command_first(arguments: list[str]) -> list[str]:
    """Let the options that every command takes come before its name too."""
    leading = 0
    while leading < len(arguments) and arguments[leading].split("=")[0] in ("--url", "--workspace", "--json"):
        leading += 2 if arguments[leading] in ("--url", "--workspace") else 1
    rest = arguments[leading:]
    end = rest.index("--") if "--" in rest else len(rest)
    return [*rest[:end], *arguments[:leading], *rest[end:]]
