"""Twelve small bugs, written for these tests by a model. The fix-rate benchmark uses them too."""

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
        return {"path": f"skills/{self.name}", "replay": True, **how}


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
