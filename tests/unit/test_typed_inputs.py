"""Typed arguments are captured as data, and rebuilt from annotations alone."""

import enum
import threading
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypedDict
from uuid import UUID

import msgspec
import pydantic
import pytest

from reknit.diagnosis import REDACTED, Redactor
from reknit.model.calls import Call, Exchange
from reknit.model.scrub import scrub
from reknit.util import bounded_json, codec
from reknit_services.repair.driver import arguments, results


class Colour(enum.StrEnum):
    RED = "red"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    cents: int

    @pydantic.field_validator("cents")
    @classmethod
    def from_dollars(cls, value):
        return value * 100


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    cents: int


@dataclass(frozen=True, slots=True)
class Visit:
    pet: "Cat | Dog"
    at: datetime


class Point(msgspec.Struct, rename="upper", frozen=True):
    x: Decimal


class Pair(NamedTuple):
    day: date
    colour: Colour


class Days(pydantic.RootModel[list[date]]):
    pass


class Row(TypedDict):
    id: UUID


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Visit, Visit(Dog(cents=3), datetime(2026, 1, 2, 3, tzinfo=UTC))),
        (Annotated[Cat | None, "a pet"], Cat(cents=3)),
        (Days, Days([date(2026, 1, 2)])),
        (list[Point], [Point(Decimal("1.10"))]),
        (Pair, Pair(date(2026, 1, 2), Colour.RED)),
        (Row, {"id": UUID(int=7)}),
        (dict[Colour, set[Path]], {Colour.RED: {Path("a/b"), Path("c")}}),
        (tuple[time, timedelta], (time(1, 2), timedelta(minutes=1.5))),
        (tuple[int, ...], (1, 2, 3)),
        (frozenset[int], frozenset({1, 2})),
        (date | str, "2026-01-02"),
        (int, "a caller's mistake"),
    ],
)
def test_values_survive_capture_and_the_way_to_a_check(hint, value):
    def tool(given): ...

    tool.__annotations__ = {"given": hint, "ctx": "OnlyForTypeCheckers"}
    copy, whole, objects = bounded_json.arguments({"given": value}, 10_000)
    assert (whole, objects) == (True, [])
    rebuilt = arguments.rebuilt(tool, codec.loads(codec.encode(copy)))["given"]
    carried = results.unpacked(codec.loads(codec.encode(results.packed(value))))
    assert rebuilt == carried == value and type(rebuilt) is type(carried) is type(value)


def test_secrets_and_live_objects_are_not_captured():
    class Login(pydantic.BaseModel):
        word: pydantic.SecretStr

    @dataclass
    class Account:
        number: str = field(repr=False)

    @dataclass
    class Deps:
        name: str
        lock: object

    given = {"a": Login(word="hunter2"), "b": Account("12"), "deps": Deps("x", threading.Lock())}
    copy = {"a": {"word": REDACTED}, "b": {"number": REDACTED}, "deps": "{Deps}"}
    assert bounded_json.arguments(given, 10_000) == (copy, True, ["deps"])
    call = scrub(
        Call(ok=False, input_args=copy, replayable=False, objects=("deps",)), Redactor(), keep_input=True
    )
    assert call.objects == ()  # a factory cannot make up for what was redacted


def test_exchanges_are_bounded_and_follow_capture_inputs():
    http = (Exchange(method="GET", url="http://a/", status=200, body="word " * 4000),) * 50
    call = scrub(Call(ok=False, input_args={}, http=http), Redactor(), keep_input=True)
    assert len(codec.encode(call.http)) < 40_000 and [it.whole for it in call.http[:2]] == [True, False]
    assert scrub(call, Redactor(), keep_input=False).http == ()
