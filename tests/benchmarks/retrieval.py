"""How often the one lesson that a task needs, among 500, is in the first five that it is told.

Lessons are drawn from a held-out file in data/retrieval/, and each is sought with a later task.
The others are decoys, generated from everyday office words that those tasks also use. Then, as a harder
test, all 500 are drawn from the files. Ages are shuffled.

    python tests/benchmarks/retrieval.py [EMBEDDING_MODEL [SET...]]

To change the ranking, name the tuning sets, and leave the held-out ones for the end.
"""

import random
import sys
from pathlib import Path
from statistics import mean

from reknit.embedding.onnx_model import DEFAULT_MODEL
from reknit.lessons.briefing import choose
from reknit.lessons.semantic import index_for
from reknit.lessons.terms import terms
from reknit_services.lessons.rules.extract import AttemptOutcome, from_outcome

AMONG, SEEDS = 500, range(5)
DATA = Path(__file__).parent / "data/retrieval"
TRAINING, HELD_OUT = (sorted(it.stem for it in DATA.glob(f"{use}-*.txt")) for use in ("training", "held-out"))
CHORES = (
    "Archive,Audit,Count,Export,Import,List,Merge,Publish,Review,Schedule,Send,Sort,Update,Validate,Check"
)
THINGS = (
    "customer accounts,support tickets,sales leads,blog posts,access logs,expense claims,purchase orders,"
    "survey answers,product reviews,team calendars,price lists,test results,user sessions,release builds,"
    "meeting notes,supplier records,help pages,app settings,weekly reports,data files"
)
PLACES = "the CRM,the wiki,the data warehouse,the shared drive,staging,the admin panel,the billing system"
FAULTS = "is missing,is empty,has the wrong type,is not unique,is too long,is out of date,is required"
FIELDS = "owner,date,name,status,amount,address,version,region,title,email,number,category"


def cases(*names):
    lines = [line for name in names for line in (DATA / f"{name}.txt").read_text().splitlines()]
    return [line.split(" | ") for line in lines if not line.startswith("#")]


def decoy(draw):
    chore, thing, place, fault, field = (
        draw.choice(words.split(",")) for words in (CHORES, THINGS, PLACES, FAULTS, FIELDS)
    )
    return f"{chore} the {thing} in {place}", f"ValueError: the {field} of the {thing} {fault}"


def lesson(task, error, ts):
    failed = AttemptOutcome(
        order="o", attempt=1, node="a", role="r", outcome="failed", ts=ts, task=task, error_text=error
    )
    return from_outcome(failed)


def measure(seed, *names, index=None):
    """The share of tasks served by ranking, and by the last 5 and the last 50 lessons."""
    draw, written = random.Random(seed), cases(*names)
    written = draw.sample(written, AMONG) if len(written) > AMONG else written
    sought = [(lesson(task, error, draw.random()), later) for task, error, later in written]
    known = {each.id: each for each, _ in sought}
    while len(known) < AMONG:
        extra = lesson(*decoy(draw), draw.random())
        known[extra.id] = extra
    newest = sorted(known.values(), key=lambda each: -each.ts)
    if index:
        assert len(index.add(newest, timeout=600)) == len(known), index.embedder.fault

    def told(task):
        return choose(newest, task, role="r", node="b", now=1, index=index, timeout=600)[:5]

    return (
        mean(each in told(later) for each, later in sought),
        mean(each in newest[:5] for each, _ in sought),
        mean(each in newest[:50] for each, _ in sought),
    )


def show(title, names, index):
    written = cases(*names)
    shared = [len(set(terms(later)) & set(terms(f"{task} {error}"))) for task, error, later in written]
    words = mean(len(set(terms(later))) for *_, later in written)
    print(f"{title}: {len(shared)} tasks of {words:.1f} words share {mean(shared):.1f} with their lesson")
    print(f"  {shared.count(0)} share none")
    ranked, *latest = zip(*(measure(seed, *names, index=index) for seed in SEEDS), strict=True)
    by_words = [measure(seed, *names)[0] for seed in SEEDS]
    methods = ("top 5", "top 5, by words alone", "last 5", "last 50")
    for method, shares in zip(methods, (ranked, by_words, *latest), strict=True):
        print(f"  {method:23}{mean(shares):5.1%} ({min(shares):.1%} to {max(shares):.1%} by seed)")
    return mean(ranked)


if __name__ == "__main__":
    model = index_for(sys.argv[1] if sys.argv[1:] else DEFAULT_MODEL, Path.cwd())
    sets = sys.argv[2:] or HELD_OUT
    served = sum(show(name, [name], model) * len(cases(name)) for name in sets) / len(cases(*sets))
    print(f"All {len(cases(*sets))} tasks: {served:.1%} in the top 5 (target: 90%)")
    if len(cases(*sets)) >= AMONG:
        show(f"{AMONG} drawn from all sets, with no generated decoys", sets, model)
