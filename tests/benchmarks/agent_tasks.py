"""The tools and tasks of the agent benchmark. We wrote them, and committed them before any tuning.

Five tools want an argument in a form that their descriptions do not state. One has no trap, and one breaks
halfway through the run.
"""

import random
import re
from datetime import datetime
from typing import NamedTuple

weather_reply = {"temperature": 18}


def break_the_weather_tool():
    weather_reply["temp_c"] = weather_reply.pop("temperature")


def book_room(room: str, date: str) -> str:
    """Book a meeting room for a day."""
    if not re.fullmatch(r"\d\d\.\d\d\.\d{4}", date):
        raise ValueError(f"invalid date {date!r}: expected DD.MM.YYYY")
    return f"{room} is booked for {datetime.strptime(date, '%d.%m.%Y'):%A %d %B}"


def quote_shipping(country: str, weight_kg: float) -> str:
    """Quote the price of shipping a parcel abroad."""
    if not re.fullmatch("[A-Z]{2}", country):
        raise ValueError(f"country must be an ISO 3166-1 alpha-2 code, got {country!r}")
    return f"{9 + 2 * weight_kg:.2f} EUR"


def cancel_order(order_id: str) -> str:
    """Cancel a customer's order."""
    if not re.fullmatch(r"ORD-\d+", order_id):
        raise ValueError(f"malformed order_id {order_id!r}: it must start with ORD-")
    return f"{order_id} is cancelled"


def set_priority(ticket: int, priority: str) -> str:
    """Set the priority of a support ticket."""
    if priority not in ("PRIO_LOW", "PRIO_NORMAL", "PRIO_HIGH"):
        raise ValueError(f"priority {priority!r} is not one of: PRIO_LOW, PRIO_NORMAL, PRIO_HIGH")
    return f"ticket {ticket} is updated"


def schedule_call(contact: str, time: str) -> str:
    """Schedule a phone call for today."""
    if not re.fullmatch(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d", time):
        raise ValueError(f"time {time!r} does not match the format HH:MM:SS")
    return f"the call with {contact} is at {time}"


def check_stock(product: str) -> str:
    """Tell how many units of a product are in stock."""
    return f"{7 * len(product)} units"


def get_weather(city: str) -> str:
    """Tell the current temperature in a city."""
    return f"{weather_reply['temperature']} degrees in {city}"


TOOLS = [book_room, quote_shipping, cancel_order, set_priority, schedule_call, check_stock, get_weather]


class Task(NamedTuple):
    prompt: str
    tool: str
    arguments: dict

    def is_done_by(self, tool, arguments):
        """Return whether a call is right in every argument. Text may differ only in its case."""
        return tool == self.tool and _folded(arguments) == _folded(self.arguments)


def _folded(arguments):
    return {name: value.casefold() if isinstance(value, str) else value for name, value in arguments.items()}


_CASES = {
    "book_room": [
        ("Book the room Aurora for 3 March 2027.", "Aurora", "03.03.2027"),
        ("I need the room Birch on April 14, 2027.", "Birch", "14.04.2027"),
        ("Reserve the room Cedar for the 21st of May 2027.", "Cedar", "21.05.2027"),
        ("Book the room Delta for June 8, 2027.", "Delta", "08.06.2027"),
        ("Get me the room Ember on 30 September 2027.", "Ember", "30.09.2027"),
        ("Please book the room Fjord for 2 November 2027.", "Fjord", "02.11.2027"),
    ],
    "quote_shipping": [
        ("What does it cost to ship 2 kg to Germany?", "DE", 2),
        ("Quote a 5 kg parcel to Japan.", "JP", 5),
        ("How much is shipping for 1.5 kg to Brazil?", "BR", 1.5),
        ("I want to send 12 kg to France. What is the price?", "FR", 12),
        ("Price a 3 kg parcel to Canada.", "CA", 3),
        ("Get a shipping quote for 8 kg to Italy.", "IT", 8),
    ],
    "cancel_order": [
        ("Cancel order 48213.", "ORD-48213"),
        ("The customer no longer wants order number 7731. Cancel it.", "ORD-7731"),
        ("Please cancel order #90412.", "ORD-90412"),
        ("Order 1568 was placed by mistake, so cancel it.", "ORD-1568"),
        ("Cancel the order with the number 33007.", "ORD-33007"),
        ("Call off order 6294.", "ORD-6294"),
    ],
    "set_priority": [
        ("Set ticket 311 to high priority.", 311, "PRIO_HIGH"),
        ("Ticket 87 can wait. Give it low priority.", 87, "PRIO_LOW"),
        ("Put ticket 1204 back to normal priority.", 1204, "PRIO_NORMAL"),
        ("Raise ticket 559 to high priority.", 559, "PRIO_HIGH"),
        ("Lower the priority of ticket 42 to low.", 42, "PRIO_LOW"),
        ("Ticket 930 should have normal priority.", 930, "PRIO_NORMAL"),
    ],
    "schedule_call": [
        ("Schedule a call with Billing at 3:30 pm.", "Billing", "15:30:00"),
        ("Set up a call with Legal at 9 am.", "Legal", "09:00:00"),
        ("I want a call with Sales at 11:15 am.", "Sales", "11:15:00"),
        ("Schedule a call with Support at 5 pm.", "Support", "17:00:00"),
        ("Arrange a call with Finance at 1:45 pm.", "Finance", "13:45:00"),
        ("Plan a call with Marketing at 10:20 am.", "Marketing", "10:20:00"),
    ],
    "check_stock": [
        ("How much rice is in stock?", "rice"),
        ("Check the stock of coffee.", "coffee"),
        ("Do we have flour in stock?", "flour"),
        ("How many units of sugar do we have?", "sugar"),
        ("Look up our stock of tea.", "tea"),
        ("Is there any salt left in stock?", "salt"),
    ],
    "get_weather": [
        ("What is the temperature in Lisbon?", "Lisbon"),
        ("How warm is it in Oslo right now?", "Oslo"),
        ("Tell me the weather in Nairobi.", "Nairobi"),
        ("What is the weather like in Lima?", "Lima"),
        ("Check the temperature in Seoul.", "Seoul"),
        ("Is it cold in Dublin now?", "Dublin"),
    ],
}


def tasks(seed=0):
    """Return all 42 tasks, shuffled."""
    found = [
        Task(prompt, tool.__name__, dict(zip(tool.__annotations__, values, strict=False)))
        for tool in TOOLS
        for prompt, *values in _CASES[tool.__name__]
    ]
    random.Random(seed).shuffle(found)
    return found
