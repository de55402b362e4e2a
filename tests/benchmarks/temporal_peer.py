"""Temporal's development server as a peer for orders: a workflow of one activity, which answers at once.

Run by itself, this file is the worker. The peer needs `temporal` on PATH, and the `temporalio` package.
"""

import asyncio
import subprocess
import sys
from contextlib import asynccontextmanager
from datetime import timedelta
from tempfile import TemporaryDirectory

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from reknit.util import names
from reknit_services.tools.nats_server import free_port


@activity.defn
async def work(task: str) -> int:
    return 1


@workflow.defn
class Order:
    @workflow.run
    async def run(self, task: str) -> int:
        return await workflow.execute_activity(work, task, start_to_close_timeout=timedelta(seconds=300))


async def connect(address):
    async with asyncio.timeout(60):
        while True:
            try:
                return await Client.connect(address)
            except RuntimeError:
                await asyncio.sleep(0.2)


@asynccontextmanager
async def serving():
    """Yield a function that runs one order, on a server that stores to disk as ours does."""
    port = free_port()
    with TemporaryDirectory() as folder:
        start = ["temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1", f"--port={port}"]
        commands = [*start, f"--db-filename={folder}/db"], [sys.executable, __file__, f"127.0.0.1:{port}"]
        children = [
            subprocess.Popen(it, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for it in commands
        ]
        try:
            client = await connect(f"127.0.0.1:{port}")

            def one():
                return client.execute_workflow(Order.run, "Add up", id=names.new_id(), task_queue="work")

            await asyncio.wait_for(one(), 60)
            yield one
        finally:
            for child in children:
                child.kill()
                child.wait()


async def main(address):
    options = {"workflows": [Order], "activities": [work], "workflow_runner": UnsandboxedWorkflowRunner()}
    await Worker(await connect(address), task_queue="work", **options).run()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
