from reknit.discovery import modules
from reknit.runtime import Worker
from reknit_services.workspace.writing import WRITTEN

worker = Worker("workspace", "Keeps the workspace's files in step with the bus.", owns=[WRITTEN], local=True)

for projection in modules("reknit_services.workspace.projections"):
    projection.register(worker)
