"""A small disk of its own, which a test can fill. It needs no root."""

import errno
from contextlib import contextmanager
from pathlib import Path


class SmallDisk:
    """An empty file system on `folder`, for commands that start with `enter`. Others find it at `path`."""

    async def mount(self, processes, folder, megabytes):
        folder.mkdir(parents=True)
        script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$0" && echo mounted && exec sleep infinity'
        holder = processes.spawn("unshare", "--map-root-user", "--mount", "sh", "-c", script, folder)
        pid = (await holder.says("mounted")).process.pid
        self.enter = "nsenter", f"--target={pid}", "--user", "--mount", "--preserve-credentials", "--wd"
        self.path = Path(f"/proc/{pid}/root{folder}")
        return self

    @contextmanager
    def full(self):
        try:
            with (self.path / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(1 << 20))
        except OSError as error:
            assert error.errno == errno.ENOSPC
        try:
            yield
        finally:
            (self.path / "filler").unlink()
