"""An embedding model's files: in a folder of the user's, or downloaded once for all of their processes.

A process of its own does the download. A short-lived agent would otherwise start it afresh on every run,
never finish it, and have the hub client's retries on its stderr.
"""

import fcntl
import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from hashlib import file_digest
from importlib import import_module
from pathlib import Path

from reknit import files, locate

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
_TOKENIZER = ("tokenizer.json",)
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_DOWNLOAD_SECONDS = 1800
_RETRY_SECONDS = 300
_LOOK_AGAIN = 0.1

Files = tuple[Path, Path]  # the weights and the tokenizer


def fetch(model: str, *, insist: bool = True) -> Files:
    """The files of a Hugging Face repository, or of a folder laid out as one.

    Without `insist`, a download that has failed before is not waited for, and only now and then tried again.
    """
    if Path(model).is_dir():
        return _files_in(Path(model))
    if not _REPOSITORY.fullmatch(model):
        raise FileNotFoundError("it is neither a folder nor the name of a repository")
    download = _Download(model, locate.cache() / "models" / model)
    if found := download.result():
        return found
    if insist or not download.failed_at():
        download.finish()
    elif abs(time.time() - download.failed_at()) > _RETRY_SECONDS:
        threading.Thread(target=download.start().wait, name="reknit download", daemon=True).start()
    if found := download.result():
        return found
    raise OSError(f"its download failed: {download.failure()}")


def _files_in(folder: Path) -> Files:
    def first(names: tuple[str, ...]) -> Path:
        if found := [folder / name for name in names if (folder / name).is_file()]:
            return found[0]
        raise FileNotFoundError(f"found no {' or '.join(names)}")

    return first(_WEIGHTS), first(_TOKENIZER)


def _checksums(folder: Path) -> bytes:
    def of(path: Path) -> bytes:
        with path.open("rb") as file:
            return file_digest(file, "sha256").hexdigest().encode()

    return b"\n".join(map(of, _files_in(folder)))


class _Download:
    def __init__(self, model: str, folder: Path) -> None:
        self._model, self._folder = model, folder
        self._lock, self._done, self._failed = (
            folder / f"download.{it}" for it in ("lock", "done", "failed")
        )

    def result(self) -> Files | None:
        """The files, if they are as they were downloaded. Damaged weights may load, and rank wrongly."""
        with suppress(FileNotFoundError):
            if self._done.read_bytes() == _checksums(self._folder):
                return _files_in(self._folder)
        return None

    def failed_at(self) -> float:
        with suppress(FileNotFoundError):
            return self._failed.stat().st_mtime
        return 0

    def failure(self) -> str:
        with suppress(FileNotFoundError):
            return self._failed.read_text(errors="replace")
        return "it was cut short"

    def finish(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self._is_running():
            self.start().wait()
        while self._is_running():
            time.sleep(_LOOK_AGAIN)

    def start(self) -> subprocess.Popen[bytes]:
        if getattr(sys, "frozen", False):  # its executable is the agent, not Python
            raise OSError("a frozen program cannot download it; `reknit doctor` does")
        with suppress(FileNotFoundError):
            os.utime(self._failed)  # so that those who come next leave the retry to this one
        path = os.pathsep.join(filter(None, sys.path))
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, self._model, self._folder],
            env=os.environ | {"PYTHONPATH": path, "HF_HUB_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _is_running(self) -> bool:
        with self._lock.open("w") as lock:
            return not files.try_lock(lock)

    def run(self) -> None:
        failed_before = self.failed_at()
        with self._lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.result() or self.failed_at() > failed_before:  # another has tried meanwhile
                return
            try:
                for abandoned in self._folder.rglob("*.incomplete"):
                    abandoned.unlink()
                self._get(_WEIGHTS)
                self._get(_TOKENIZER)
                files.write_atomically(self._done, _checksums(self._folder))
                self._failed.unlink(missing_ok=True)
            except Exception as error:  # the library raises plain exceptions
                why = error.__cause__ or error
                files.write_atomically(self._failed, (str(why) or repr(why)).encode(errors="replace"))

    def _get(self, names: tuple[str, ...]) -> None:
        hub, errors = map(import_module, ("huggingface_hub", "huggingface_hub.errors"))
        for name in names:
            (self._folder / name).unlink(missing_ok=True)  # or the library would keep a damaged one
            with suppress(errors.RemoteEntryNotFoundError):
                hub.hf_hub_download(self._model, name, local_dir=self._folder)
                return


if __name__ == "__main__":
    signal.alarm(_DOWNLOAD_SECONDS)
    _Download(sys.argv[1], Path(sys.argv[2])).run()
