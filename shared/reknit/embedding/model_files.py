"""An embedding model's files: in a folder of the user's, or downloaded once for all of their processes.

A process of its own does the download. A short-lived agent would otherwise start it afresh on every run,
never finish it, and have the hub client's retries on its stderr.
"""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from reknit.embedding.onnx_model import DEFAULT_MODEL, DEFAULT_REVISION
from reknit.util import files, paths, times

_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx")
_TOKENIZER = "tokenizer.json"
_REPOSITORY = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_DOWNLOAD_SECONDS = 1800
_RETRY_SECONDS = 300
_POLL_SECONDS = 0.1

Files = tuple[Path, Path]  # the weights and the tokenizer


def fetch(model: str, *, retry: bool = True) -> Files:
    """Return the files of a Hugging Face repository, or of a folder laid out as one.

    Without `retry`, a download that has failed before is not waited for, and only now and then tried again.
    """
    if (folder := Path(model)).is_dir():
        return _files_in(folder)
    if not _REPOSITORY.fullmatch(model):
        raise FileNotFoundError("it is neither a folder nor the name of a repository")
    download = _Download(model, paths.cache() / "models" / model / (_revision(model) or "main"))
    if found := download.result():
        return found
    if retry or not download.failed_at():
        download.finish()
    elif abs(times.now() - download.failed_at()) > _RETRY_SECONDS:
        threading.Thread(target=download.start().wait, name="reknit download", daemon=True).start()
    if found := download.result():
        return found
    raise OSError(download.failure())


def _revision(model: str) -> str | None:
    return DEFAULT_REVISION if model == DEFAULT_MODEL else None


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in _WEIGHTS if (folder / name).is_file()), None)


def _files_in(folder: Path) -> Files:
    if not (weights := _weights_in(folder)):
        raise FileNotFoundError(f"found no {' or '.join(_WEIGHTS)}")
    if not (folder / _TOKENIZER).is_file():
        raise FileNotFoundError(f"found no {_TOKENIZER}")
    return weights, folder / _TOKENIZER


def _checksums(folder: Path) -> bytes:
    return "\n".join(map(files.sha256, _files_in(folder))).encode()


class _Download:
    def __init__(self, model: str, folder: Path) -> None:
        self._model, self._folder = model, folder
        self._lock = folder / "download.lock"
        self._done, self._failed = folder / "download.done", folder / "download.failed"

    def result(self) -> Files | None:
        """Return the files if their checksums hold. Damaged weights may load, and rank wrongly."""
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
        return "its download was cut short"

    def finish(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)
        if not self._is_running() and (code := self.start().wait()):
            files.write_atomically(self._failed, f"its download ended with status {code}".encode())
        while self._is_running():
            time.sleep(_POLL_SECONDS)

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
        import fcntl  # not at the top, so that agents can import this module on Windows

        failed_before = self.failed_at()
        with self._lock.open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if self.result() or self.failed_at() > failed_before:  # another has tried meanwhile
                return
            try:
                for abandoned in self._folder.rglob("*.incomplete"):
                    abandoned.unlink()
                self._done.unlink(missing_ok=True)
                if self._get(_TOKENIZER):
                    any(map(self._get, _WEIGHTS))
                files.write_atomically(self._done, _checksums(self._folder))
                self._failed.unlink(missing_ok=True)
            except Exception as error:  # the library raises plain exceptions
                why = error.__cause__ or error
                said = f"its download failed: {str(why) or repr(why)}"
                files.write_atomically(self._failed, said.encode(errors="replace"))

    def _get(self, name: str) -> bool:
        hub, errors = map(import_module, ("huggingface_hub", "huggingface_hub.errors"))
        (self._folder / name).unlink(missing_ok=True)  # or the library would keep a damaged one
        try:
            return bool(
                hub.hf_hub_download(
                    self._model, name, revision=_revision(self._model), local_dir=self._folder
                )
            )
        except errors.RemoteEntryNotFoundError:
            return False
        except errors.LocalEntryNotFoundError as error:  # also a mirror's 404, if it does not say of what
            if getattr(getattr(error.__cause__, "response", None), "status_code", None) == 404:
                return False
            raise


def _give_up(*_: object) -> None:
    raise RuntimeError("it took too long")  # the library would retry after a TimeoutError


if __name__ == "__main__":
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(_DOWNLOAD_SECONDS)
    _Download(sys.argv[1], Path(sys.argv[2])).run()
