"""Log configuration. Logs go to stderr: for people on a terminal, and as JSON lines anywhere else."""

import logging
import os
import sys

import msgspec
import structlog
from structlog.typing import Processor


def configure() -> None:
    level = logging.getLevelNamesMapping().get(os.environ.get("REKNIT_LOG", "").upper(), logging.INFO)
    rendering: list[Processor]
    if sys.stderr.isatty():
        # Plain tracebacks: the rich ones print local variables, which may hold a publisher's secrets.
        rendering = [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
    else:
        rendering = [structlog.processors.format_exc_info, _as_json]
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )


def _as_json(_logger: object, _level: str, fields: object) -> str:
    return msgspec.json.encode(fields, enc_hook=str).decode()
