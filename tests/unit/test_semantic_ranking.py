"""Ranking by meaning, with the real model."""

import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.retrieval import lesson
from reknit.embedding import embedder
from reknit.embedding.onnx_model import DEFAULT_MODEL, Model
from reknit.lessons.briefing import choose
from reknit.lessons.ranking import rank
from reknit.lessons.semantic import SemanticIndex
from support.embeddings import downloaded
from support.waiting import eventually

TASK = "Arrange somewhere to stay"
HOTEL, KERNEL = lesson("Reserve a hotel", "ValueError: no", 0), lesson("Build the kernel", "OSError: no", 1)


@pytest.fixture
def small():
    downloaded(DEFAULT_MODEL)
    return SemanticIndex(DEFAULT_MODEL)


@pytest.fixture
def held(small, monkeypatch):
    """Holds the model at each text until `held.go` is set, and lists the texts in `held.texts`."""
    small.add([HOTEL], timeout=60)
    embed = Model.embed

    def slowly(model, text):
        slowly.texts += {text.splitlines()[0]} - {*slowly.texts}  # a lesson and its task count as one
        slowly.go.wait(60)
        return embed(model, text)

    slowly.texts, slowly.go = [], threading.Event()
    monkeypatch.setattr(Model, "embed", slowly)
    yield slowly
    slowly.go.set()


@pytest.mark.parametrize("task", ["?", "\ud800", "\0", "宿を予約する", "hotel " * 100_000], ids=range(5))
def test_any_task_can_be_measured(small, task):
    assert np.isfinite(small.closeness([HOTEL], task, timeout=60)[HOTEL.id])


@pytest.mark.parametrize("layout", ["{background}{task}", "{task}. {background}"])
def test_a_long_task_is_understood_from_either_end(small, layout):
    background = "You are a careful assistant, and you answer in plain words. " * 40

    def lead(task):
        closeness = small.closeness([HOTEL, KERNEL], layout.format(background=background, task=task), 60)
        return closeness[HOTEL.id] - closeness[KERNEL.id]

    assert lead(TASK) > 0 > lead("Compile the operating system")


@pytest.mark.parametrize("with_model", [True, False])
@pytest.mark.parametrize(
    "task", ["Write a haiku", "What is the capital of Peru?", "Translate this into French"]
)
def test_a_task_that_no_lesson_bears_on_gets_none(small, task, with_model):
    def told(task):
        index = small if with_model else None
        return choose([HOTEL, KERNEL], task, role="r", node="b", now=2, index=index, timeout=60)

    assert (told(task), told("Find a hotel in Porto"), told("")) == ([], [HOTEL], [KERNEL, HOTEL])


def test_a_lesson_that_is_not_embedded_yet_holds_its_own_by_its_words():
    others = [lesson(f"Build the {part}", f"OSError: {part}", 1) for part in ("linker", "driver", "shell")]
    closeness = {each.id: 0.3 for each in others}
    assert rank([HOTEL, *others], "Reserve a hotel", closeness)[0][0] == HOTEL
    assert rank([HOTEL, *others], "Reserve a hotel", closeness | {HOTEL.id: -0.1})[0][0] != HOTEL


def test_another_process_reuses_the_vectors_and_survives_their_loss(small, home, monkeypatch):
    def afresh():
        return embedder.Embedder(DEFAULT_MODEL).embed({"key": "Reserve a hotel"}, "", timeout=60)[0]["key"]

    first = afresh()
    with monkeypatch.context() as patch:
        patch.delattr(Model, "embed")
        assert afresh() == first
    (home / "lessons/vectors.db").write_bytes(b"damaged" * 100)
    assert afresh() == first
    monkeypatch.delattr(Model, "embed")
    assert afresh() == first


def test_a_model_that_fails_on_a_task_leaves_the_ranking_to_words(small, monkeypatch, caplog):
    assert small.closeness([HOTEL], TASK, timeout=60)
    monkeypatch.delattr(Model, "embed")
    assert small.closeness([HOTEL], "Find a bed", timeout=60) == small.closeness([HOTEL], TASK) == {}
    assert caplog.text.count("by their words alone") == 1


async def test_a_task_goes_before_waiting_lessons_and_is_embedded_once(small, held):
    known = [HOTEL, KERNEL, *(lesson(part, f"OSError: {part}", ts) for ts, part in enumerate("xy", 2))]
    small.add(known)
    await eventually(lambda: held.texts)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(small.closeness, known, TASK, 60)
        await eventually(lambda: small.embedder._asked)
        held.go.set()
    assert asking.result() == small.closeness(known, TASK) != {}
    assert held.texts == ["y", TASK, "x", "Build the kernel"]


async def test_a_stream_of_tasks_does_not_starve_a_new_lesson(small, held):
    with ThreadPoolExecutor() as pool:
        for number in range(4):
            pool.submit(small.closeness, [HOTEL], f"Stay {number}", 60)
        await eventually(lambda: len(small.embedder._asked) == 4 and held.texts)
        small.add([HOTEL, KERNEL])
        held.go.set()
    small.add([HOTEL, KERNEL], timeout=60)
    assert held.texts.index("Build the kernel") == 1


async def test_in_a_burst_those_who_find_no_room_go_by_words(small, held):
    with ThreadPoolExecutor(embedder.WAITERS) as pool:
        waiting = [pool.submit(small.closeness, [HOTEL], f"Stay {n}", 60) for n in range(embedder.WAITERS)]
        await eventually(lambda: len(small.embedder._asked) == embedder.WAITERS)
        assert small.closeness([HOTEL], TASK, timeout=600) == {}
        held.go.set()
    assert all(each.result() for each in waiting) and TASK not in held.texts


def test_a_lesson_that_changes_keeps_its_old_meaning_until_it_has_a_new_one(small, held):
    changed = lesson("Compile the kernel", "ValueError: no", 2)
    assert changed.id == HOTEL.id
    held.go.set()
    before = small.closeness([HOTEL], TASK, timeout=60)
    held.go.clear()
    assert small.closeness([changed], TASK, timeout=0) == before
    held.go.set()
    assert small.closeness([changed], TASK, timeout=60)[HOTEL.id] < before[HOTEL.id]


async def test_an_idle_model_gives_its_memory_back_and_wakes_for_the_next_task(small, monkeypatch):
    monkeypatch.setattr(embedder, "_UNLOAD_AFTER_SECONDS", 0.05)
    assert small.closeness([HOTEL], TASK, timeout=60)
    await eventually(lambda: not small.embedder._is_working)
    assert small.embedder._loaded[0]._session is None
    assert small.closeness([HOTEL], "Find a bed", timeout=60)


async def test_a_model_that_is_lost_during_its_rest_is_loaded_anew(tmp_path, monkeypatch, caplog):
    original, folder = downloaded(DEFAULT_MODEL)[1].parent, tmp_path / "model"
    monkeypatch.setattr(embedder, "_UNLOAD_AFTER_SECONDS", 0.05)
    monkeypatch.setattr(embedder, "_RETRY_SECONDS", 0)
    own = SemanticIndex(str(shutil.copytree(original, folder)))
    before = own.closeness([HOTEL], TASK, timeout=60)
    await eventually(lambda: not own.embedder._is_working)
    shutil.rmtree(folder)
    assert [own.closeness([HOTEL], "Find a bed", timeout=60) for _ in range(3)] == [{}] * 3
    assert caplog.text.count("by their words alone") == 1
    shutil.copytree(original, folder, copy_function=shutil.copy)
    assert own.closeness([HOTEL], TASK, timeout=60) == before != {}
