from reknit.model.lessons import LESSONS
from reknit.runtime import Worker
from reknit_services.hooks.server import Door

worker = Worker("hooks", "Answers agent runtimes' hooks from a local cache.", local=True)
worker.runs(Door(), reads=[LESSONS])
