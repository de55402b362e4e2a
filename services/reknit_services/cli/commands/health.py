"""`reknit health`: show one skill in detail."""

from contextlib import suppress

from reknit.bus.connection import NoResponders
from reknit.model.health import HEALTH, ErrorEntry, Health
from reknit.model.ledger import WhichSkill
from reknit.model.reliability import CORRELATE
from reknit.settings.labels import Labels
from reknit.util.text import one_line, plural
from reknit.util.times import iso
from reknit_services.cli.display import say, table
from reknit_services.cli.options import EVERYWHERE, Scoped

_DETAILED = 5  # errors


async def command(skill: str, /, *, options: Scoped = EVERYWHERE) -> None:
    """Show one skill's counts, circuit and errors."""
    wanted = WhichSkill(**options.which(skill))
    options.show(await options.ask(HEALTH, wanted), _show)
    with suppress(NoResponders):
        if not options.json and (correlations := await options.ask(CORRELATE, wanted)):
            say("\nArguments that go with failure", "bold")
            for correlation in correlations:
                say(f"  {correlation}")


def _show(health: Health) -> None:
    whose = f" of {Labels.of(health)}" if health.project or health.env else ""
    say(f"{health.skill_name}{whose} is {health.status}", "bold")
    say(
        f"{plural(health.total_calls, 'call')}, {plural(health.total_failures, 'failure')}: "
        f"{health.deterministic_errors:,} deterministic, {health.transient_errors:,} transient"
        + (f"; {health.expected_errors:,} were the caller's mistake" if health.expected_errors else "")
    )
    if health.refused_calls:
        say(f"Quarantines have refused {plural(health.refused_calls, 'more call')}")
    if ms := health.latency_ms:
        say(f"Latency in the last day: median {ms.p50:,g} ms, 95% {ms.p95:,g} ms, 99% {ms.p99:,g} ms")
    circuits = {
        f"on {node}": it for node, it in {"every node": health.circuit, **health.circuit.nodes}.items()
    }
    circuits |= {f"for the caller {caller}": it for caller, it in health.circuit.callers.items()}
    for where, circuit in circuits.items():
        if circuit.retry_at is not None:
            until = "it is reset" if circuit.manual else iso(circuit.retry_at)
            what = "Would be quarantined" if health.observing else "Quarantined"
            say(f"{what} {where} until {until}: {circuit.reason}", "red")
    say()
    table(
        ("Fingerprint", "Count", "Class", "Fault", "Last seen", "Error"),
        (
            (
                error.fingerprint,
                error.count,
                "flaky" if error.flaky else error.error_class,
                error.fault,
                error.last_seen,
                f"{error.error_type}: {error.error_message}",
            )
            for error in health.errors
        ),
        empty="No errors on record.",
    )
    pressing = sorted(health.errors, key=lambda it: (not it.trend, -it.recent.get("hour", 0)))
    for error in pressing[:_DETAILED]:
        _show_error(error)
    if len(pressing) > _DETAILED:
        say("\n--json gives these details for the other errors, with inputs and tracebacks.", "dim")


def _show_error(error: ErrorEntry) -> None:
    say(f"\nError {error.fingerprint}" + (f" is {error.trend}" if error.trend else ""), "bold")
    recent = ", ".join(f"{count:,} in the last {name}" for name, count in error.recent.items())
    say(f"  First seen {error.first_seen}; {recent}")
    if error.confinement:
        say(f"  {one_line(error.confinement, 400)}", "yellow")
    say(f"  The {error.fault}'s fault" + (f": {error.fault_reason}" if error.fault_reason else ""))
    splits = {"version": error.by_version, "node": error.by_node, "caller": error.by_caller}
    for what, counts in (splits | {"environment": error.by_env}).items():
        if any(counts):
            named = (f"{one_line(name) or 'unlabelled'} ({count:,})" for name, count in counts.items())
            say(f"  By {what}: {', '.join(named)}")
    if traces := error.trace_links or error.trace_ids:
        say(f"  Latest trace: {traces[0]}")
