"""Effects as messages that can be stored, and published more than once without harm."""

from collections.abc import Iterable

import msgspec

from reknit.bus import Bus
from reknit.model.change import Effect, Put, Send
from reknit.util import codec, names, times
from reknit.util.text import one_line


class OutboxMessage(msgspec.Struct, array_like=True):
    id: str
    subject: str
    body: str | None  # None deletes a bucket's key


def to_message(effect: Effect) -> OutboxMessage:
    match effect:
        case Send(topic, name, body):
            return OutboxMessage(names.new_id(), topic.subject(name), _json(body))
        case Put(bucket, key, value):
            text = value if value is None or isinstance(value, str) else _json(value)
            return OutboxMessage(names.new_id(), bucket.subject(key), text)
        case event:
            event = msgspec.structs.replace(
                event, ts=event.ts or times.now(), summary=one_line(event.summary, 400)
            )
            return OutboxMessage(event.id, event.prefix() + names.escape(event.name), _json(event))


async def publish(bus: Bus, letters: Iterable[OutboxMessage]) -> None:
    for letter in letters:
        headers = {"Nats-Msg-Id": letter.id}
        if letter.body is None:
            headers["KV-Operation"] = "DEL"
        await bus.store(letter.subject, (letter.body or "").encode(), headers=headers)


def _json(value: object) -> str:
    return codec.encode(value).decode()
