"""How often the lesson that a task needs is among the first five, and how often an unrelated task gets none.

    python tests/benchmarks/retrieval.py SETS.json [EMBEDDING_MODEL]

The file maps each set's name to its `lessons` (by id: `task`, `error`, `note`) and its `queries` (`task`, and
the ids of the `relevant` lessons). The unrelated tasks of a set are the queries of the other sets.
"""

import json
import sys
from pathlib import Path
from statistics import mean

from reknit.embedding.onnx_model import DEFAULT_MODEL
from reknit.lessons.briefing import choose
from reknit.lessons.semantic import index_for
from reknit_services.lessons.rules.extract import AttemptOutcome, from_outcome


def lesson(task, error, ts=0, note=""):
    failed = AttemptOutcome(
        order="o",
        attempt=1,
        node="a",
        role="r",
        outcome="failed",
        ts=ts,
        task=task,
        error_text=error,
        note=note,
    )
    return from_outcome(failed)


def measure(sets, name, index):
    """Return the top-5 recall of a set's queries, and the share of the others' that get no lesson."""
    known = []
    for id, fields in sets[name]["lessons"].items():
        known.append(lesson(**fields))
        known[-1].id = id
    if index:
        assert len(index.add(known, timeout=600)) == len(known), index.embedder.fault

    def told(query):
        return [
            it.id for it in choose(known, query["task"], role="r", node="b", now=1, index=index, timeout=600)
        ]

    unrelated = [query for other in sets.keys() - {name} for query in sets[other]["queries"]]
    return (
        mean(any(id in query["relevant"] for id in told(query)[:5]) for query in sets[name]["queries"]),
        mean(not told(query) for query in unrelated),
    )


def main(path, model=DEFAULT_MODEL):
    sets = json.loads(Path(path).read_bytes())
    for method, index in ((model, index_for(model, Path.cwd())), ("words alone", None)):
        rows = {name: measure(sets, name, index) for name in sets}
        rows["mean"] = tuple(map(mean, zip(*rows.values(), strict=True)))
        print(method)
        for name, (recall, silent) in rows.items():
            print(f"  {name:18}top 5: {recall:5.1%}   unrelated tasks with no lesson: {silent:5.1%}")


if __name__ == "__main__":
    main(*sys.argv[1:])
