"""Small bugs, written for these tests by a model. The fix-rate benchmark uses them too."""

from dataclasses import dataclass
from textwrap import dedent

_FILES = {"python": "main.py", "node": "main.js", "shell": "main.sh"}


@dataclass(frozen=True)
class Bug:
    name: str
    language: str
    source: str
    fix: tuple  # the text to replace, and its replacement
    working: list  # keywords for Python; for the others, arguments with stdin last
    failing: list
    check: str = ""  # an expression of `result` and the arguments, which the skill gives the monitor

    @property
    def file(self):
        return f"skills/{self.name}/{_FILES[self.language]}"

    @property
    def broken(self):
        return dedent(self.source).lstrip("\n")

    @property
    def fixed(self):
        assert self.fix[0] in self.broken
        return self.broken.replace(*self.fix)

    @property
    def settings(self):
        how = {"entry": f"skills.{self.name}.main:run"}
        if self.language != "python":
            how = {"command": ["node" if self.language == "node" else "sh", self.file]}
        if self.check:
            how["check"] = f"checks.{self.name}:check"
        return {"path": f"skills/{self.name}", "replay": True, **how}

    @property
    def files(self):
        files = {self.file: self.broken}
        if self.check:
            names = ", ".join(self.failing[0])
            files[f"checks/{self.name}.py"] = f"def check(result, {names}):\n    return {self.check}\n"
        return files


WEATHER = Bug(
    "weather",
    "python",
    """
    def run(reply):
        reading = reply["data"]
        return f"{reading['celsius']} C"
    """,
    ('reply["data"]', 'reply["data"] if "data" in reply else reply["current"]'),
    [{"reply": {"data": {"celsius": degrees}}} for degrees in (4, 19)],
    [{"reply": {"current": {"celsius": degrees}}} for degrees in (7101, 7202, 7303, 7404, 7505)],
)

BUGS = [
    WEATHER,
    Bug(
        "average",
        "python",
        """
        def run(label, values):
            '''The mean of no values is 0.'''
            return {"label": label, "mean": sum(values) / len(values)}
        """,
        ("sum(values) / len(values)", "sum(values) / len(values) if values else 0"),
        [{"label": "a", "values": [1, 2]}, {"label": "b", "values": [5]}],
        [{"label": label, "values": []} for label in "cde"],
    ),
    Bug(
        "price",
        "python",
        """
        async def run(text):
            return float(text.lstrip("$"))
        """,
        ('text.lstrip("$")', 'text.lstrip("$").replace(",", "")'),
        [{"text": "$3.50"}, {"text": "12"}],
        [{"text": text} for text in ("$1,200.00", "2,500", "$10,000.25")],
    ),
    Bug(
        "initials",
        "python",
        """
        def run(name):
            parts = name.split()
            return parts[0][0] + parts[1][0]
        """,
        ("parts[0][0] + parts[1][0]", '"".join(part[0] for part in parts[:2])'),
        [{"name": "red kite"}, {"name": "great crested grebe"}],
        [{"name": name} for name in ("wren", "robin", "swift")],
    ),
    Bug(
        "weekday",
        "python",
        """
        from datetime import datetime

        def run(day):
            when = datetime.strptime(day, "%Y-%m-%d")
            return when.strftime("%A")
        """,
        (
            '    when = datetime.strptime(day, "%Y-%m-%d")\n',
            '    try:\n        when = datetime.strptime(day, "%Y-%m-%d")\n'
            '    except ValueError:\n        when = datetime.strptime(day, "%d.%m.%Y")\n',
        ),
        [{"day": "2024-02-29"}],
        [{"day": day} for day in ("24.12.2023", "25.12.2023", "26.12.2023")],
    ),
    Bug(
        "greeting",
        "python",
        """
        def run(name, unread):
            if unread:
                return "Hello " + name + ", you have " + unread + " unread"
            return "Hello " + name
        """,
        ("+ unread +", "+ str(unread) +"),
        [{"name": "ops", "unread": 0}],
        [{"name": "ops", "unread": count} for count in (1, 2, 30)],
    ),
    Bug(
        "tags",
        "node",
        """
        const post = JSON.parse(require("fs").readFileSync(0, "utf8"));
        console.log(`${post.title} [${post.tags.join(",")}]`);
        """,
        ("post.tags.join", "(post.tags ?? []).join"),
        [['{"title": "a", "tags": ["x", "y"]}']],
        [[f'{{"title": "{title}"}}'] for title in "bcd"],
    ),
    Bug(
        "total",
        "node",
        """
        const [account, ...amounts] = process.argv.slice(2);
        console.log(account, amounts.map(Number).reduce((sum, each) => sum + each));
        """,
        ("sum + each)", "sum + each, 0)"),
        [["cash", "1", "2", ""]],
        [[account, ""] for account in ("rent", "food", "fuel")],
    ),
    Bug(
        "search",
        "node",
        """
        const [word, text] = process.argv.slice(2);
        console.log(decodeURIComponent(word), text.includes(decodeURIComponent(word)));
        """,
        ("decodeURIComponent(word)", 'decodeURIComponent(word.replace(/%(?![0-9a-f]{2})/gi, "%25"))'),
        [["a%20b", "a b c", ""]],
        [[word, "50% off", ""] for word in ("50%", "10%", "5%")],
    ),
    Bug(
        "salute",
        "shell",
        """
        set -eu
        # The title is optional.
        echo "Dear $1$2"
        """,
        ("$1$2", "$1${2:-}"),
        [["team", ", lead", ""]],
        [[name, ""] for name in ("ops", "sales", "legal")],
    ),
    Bug(
        "share",
        "shell",
        """
        set -eu
        # Nothing of nothing is 0%.
        echo "$1: $((100 * $2 / $3))%"
        """,
        ("100 * $2 / $3", "$3 == 0 ? 0 : 100 * $2 / $3"),
        [["disk", "1", "4", ""]],
        [[name, "0", "0", ""] for name in ("swap", "cache", "tape")],
    ),
    Bug(
        "warnings",
        "shell",
        """
        set -eu
        count=$(grep -c WARN)
        echo "$1: $count warnings"
        """,
        ("grep -c WARN", "grep -c WARN || true"),
        [["api", "WARN a\nWARN b\n"]],
        [[name, "fine\n"] for name in ("web", "db", "mail")],
    ),
]

MORE_BUGS = [
    Bug(
        "ordering",
        "python",
        """
        def run(items):
            '''Return the items in ascending order.'''
            if not items:
                return []
            pivot, rest = items[0], items[1:]
            return run([x for x in rest if x < pivot]) + [pivot] + run([x for x in rest if x > pivot])
        """,
        ("x > pivot", "x >= pivot"),
        [{"items": items} for items in ([3, 1, 2], [9, 4])],
        [{"items": items} for items in ([2, 2, 1], [5, 3, 5, 4], [7, 7], [8, 1, 1, 6])],
        "result == sorted(items)",
    ),
    Bug(
        "batches",
        "python",
        """
        def run(items, size):
            '''Split the items into batches of at most `size`.'''
            return [items[n * size : (n + 1) * size] for n in range(len(items) // size)]
        """,
        ("len(items) // size", "(len(items) + size - 1) // size"),
        [{"items": [1, 2, 3, 4], "size": 2}, {"items": [5], "size": 1}],
        [{"items": list(range(count)), "size": size} for count, size in ((5, 2), (7, 3), (6, 4), (8, 5))],
        "sum(result, []) == items and all(0 < len(it) <= size for it in result)",
    ),
    Bug(
        "instalments",
        "python",
        """
        def run(cents, parts):
            '''Split an amount evenly. The first parts take the odd cents.'''
            return [cents // parts for n in range(parts)]
        """,
        ("cents // parts for", "cents // parts + (n < cents % parts) for"),
        [{"cents": 90, "parts": 3}, {"cents": 10, "parts": 2}],
        [{"cents": cents, "parts": parts} for cents, parts in ((101, 3), (50, 4), (7, 2), (23, 5))],
        "sum(result) == cents and len(result) == parts and max(result) - min(result) <= 1",
    ),
    Bug(
        "median",
        "python",
        """
        def run(values):
            '''Return the median.'''
            ordered, middle = sorted(values), len(values) // 2
            if len(values) % 2:
                return ordered[middle]
            return (ordered[middle] + ordered[middle + 1]) / 2
        """,
        ("ordered[middle + 1]", "ordered[middle - 1]"),
        [{"values": [3, 1, 2]}, {"values": [1, 2, 3, 10]}],  # the second succeeds, with a wrong result
        [{"values": values} for values in ([1, 3], [10, 20], [4, 9], [6, 2])],
    ),
    Bug(
        "basket",
        "python",
        """
        def run(lines):
            '''Return the total. A line with no quantity is one item.'''
            return sum(line["price"] * line["quantity"] for line in lines)
        """,
        ('line["quantity"]', 'line.get("quantity", 1)'),
        [{"lines": [{"price": 3, "quantity": 2}]}],
        [{"lines": [{"price": price, "quantity": 2}, {"price": 5}]} for price in (1, 4, 6, 9)],
    ),
    Bug(
        "month",
        "python",
        """
        NAMES = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()

        def run(month, later):
            '''Return the name of the month that comes `later` months after `month`, where 1 is Jan.'''
            return NAMES[month - 1 + later]
        """,
        ("month - 1 + later", "(month - 1 + later) % 12"),
        [{"month": 1, "later": 2}, {"month": 6, "later": 0}],
        [{"month": month, "later": later} for month, later in ((12, 1), (11, 3), (10, 6), (9, 12))],
    ),
    Bug(
        "duration",
        "python",
        """
        SECONDS = {"s": 1, "m": 60, "h": 3600}

        def run(text):
            '''Return the seconds in a duration such as 90s, 5m or 1.5h.'''
            return int(text[:-1]) * SECONDS[text[-1]]
        """,
        ("int(text[:-1]) * SECONDS[text[-1]]", "round(float(text[:-1]) * SECONDS[text[-1]])"),
        [{"text": "90s"}, {"text": "5m"}],
        [{"text": text} for text in ("2.5h", "3.5m", "1.25h", "4.75m")],
    ),
    Bug(
        "options",
        "python",
        """
        def run(lines):
            '''Read NAME=VALUE lines. A value may hold any character.'''
            found = {}
            for line in lines:
                name, value = line.split("=")
                found[name] = value
            return found
        """,
        ('line.split("=")', 'line.split("=", 1)'),
        [{"lines": ["a=1", "b=2"]}],
        [{"lines": [f"n={n}", f"query=page={n}"]} for n in range(4)],
    ),
    Bug(
        "tally",
        "python",
        """
        def run(words):
            '''Count each word, ignoring case.'''
            counts = {word.lower(): 0 for word in words}
            for word in words:
                counts[word] += 1
            return counts
        """,
        ("counts[word] +=", "counts[word.lower()] +="),
        [{"words": ["a", "b", "a"]}],
        [{"words": ["Up", word, "up"]} for word in ("we", "go", "on", "it")],
    ),
    Bug(
        "ranking",
        "python",
        """
        def run(players):
            '''Return the names, highest score first. Those whose score is None come last.'''
            return [it["name"] for it in sorted(players, key=lambda it: -it["score"])]
        """,
        ('-it["score"]', '(it["score"] is None, -(it["score"] or 0))'),
        [{"players": [{"name": "a", "score": 1}, {"name": "b", "score": 5}]}],
        [{"players": [{"name": name, "score": None}, {"name": "z", "score": -2}]} for name in "cdef"],
    ),
]

BY_NAME = {bug.name: bug for bug in (*BUGS, *MORE_BUGS)}
