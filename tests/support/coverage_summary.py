"""Print the line coverage of each package, and the total, from the JSON report that is named."""

import json
import sys
from collections import Counter
from pathlib import Path


def main(report):
    covered, statements = Counter(), Counter()
    for name, file in sorted(json.loads(Path(report).read_text())["files"].items()):
        package = ".".join(Path(name).parent.parts[1:3])
        covered[package] += file["summary"]["covered_lines"]
        statements[package] += file["summary"]["num_statements"]
    rows = [(package, covered[package], count) for package, count in sorted(statements.items()) if count]
    print("Line coverage. What runs only in a child process, such as a command or a hook, is not counted.")
    for package, hit, count in [*rows, ("total", covered.total(), statements.total())]:
        print(f"{package:<32}{hit / count:>5.0%} of {count:>6,}")


if __name__ == "__main__":
    main(sys.argv[1])
