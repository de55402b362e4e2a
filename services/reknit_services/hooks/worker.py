"""The hooks worker, which serves the socket of `reknit-hook`."""

from reknit.model.lessons import LESSONS
from reknit.runtime import Worker
from reknit_services.hooks.server import HookServer

worker = Worker("hooks", "Answers agent runtimes' hooks from a local cache.", local=True)
worker.runs(HookServer(), reads=[LESSONS])
