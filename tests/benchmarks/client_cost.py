"""What monitoring costs an agent: its whole process's CPU time, background thread and flush included."""

import time
from functools import partial
from statistics import median

import pybreaker
import sentry_sdk
from harness import fleet, show

from reknit import MonitorConfig, SkillMonitor, monitor_skill

ROUNDS = 7


class Nowhere(sentry_sdk.transport.Transport):
    def capture_envelope(self, envelope):
        pass


def add(a, b):
    return a + b


def deep(reply, depth=10):
    return deep(reply, depth - 1) if depth > 1 else reply["data"]


def succeed(function, times=500_000):
    for number in range(times):
        function(number, 1)
    return times


def fail(function, on_error=lambda: None, times=1000):
    for number in range(times):
        try:
            function({"status": 200, "request": f"req-{number}"})
        except KeyError:
            on_error()
    return times


def trickle(functions, seconds=3, rate=100):
    for number in range(seconds * rate):
        functions[number % len(functions)](number, 1)
        time.sleep(1 / rate)
    return seconds * rate


def compare(ours, theirs, flush, rounds=ROUNDS):
    """Microseconds a call for each, in alternating rounds."""

    def cost(work, finish):
        began = time.process_time()
        calls = work()
        finish()
        return (time.process_time() - began) / calls * 1e6

    pairs = [(cost(ours, flush), cost(theirs, lambda: None)) for _ in range(rounds)]
    return median(pair[0] for pair in pairs), median(pair[1] for pair in pairs)


def main():
    with fleet():
        monitor = SkillMonitor(MonitorConfig(fail_threshold=1000, window_seconds=0.01))
        for stage in ("an empty ledger", "2,000 other skills"):
            watched, peer = monitor_skill(monitor, stage)(add), pybreaker.CircuitBreaker()(add)
            ours, theirs = compare(partial(succeed, watched), partial(succeed, peer), monitor.flush)
            show(
                f"Successful call, {stage}", f"{ours:.2f} us, {ours / theirs:.2f}x pybreaker", "at most 0.5x"
            )
            assert monitor.get_skill_health(stage).total_calls == ROUNDS * 500_000
            for number in range(2000):
                monitor.execute(f"other-{number}", add, (1, 1))
            monitor.generate_reliability_report()

        for kind, result in {"a dict": {"city": "Oslo", "celsius": 4}, "text": "It is 4 C in Oslo."}.items():
            answer = lambda a, b, result=result: result  # noqa: E731
            watched, peer = monitor_skill(monitor, kind)(answer), pybreaker.CircuitBreaker()(answer)
            ours, theirs = compare(partial(succeed, watched), partial(succeed, peer), monitor.flush)
            figure = f"{ours:.2f} us, {ours / theirs:.2f}x pybreaker"
            show(f"Successful call that returns {kind}", figure, "at most 0.5x")

        watched = [monitor_skill(monitor, f"skill-{number}")(add) for number in range(200)]
        for function in watched:
            succeed(function, times=5)  # the first samples
        monitor.flush()
        peers = [pybreaker.CircuitBreaker()(add) for _ in watched]
        ours, theirs = compare(partial(trickle, watched), partial(trickle, peers), monitor.flush, rounds=3)
        figure = f"{ours:.0f} us, {ours / theirs:.1f}x pybreaker; {ours / 100:.1f}% of a core"
        show("Successful call, 200 skills at 100 a second, with the pacing", figure)

        sentry_sdk.init("http://key@127.0.0.1:1/1", transport=Nowhere, auto_enabling_integrations=False)
        ours, theirs = compare(
            partial(fail, monitor_skill(monitor)(deep)),
            partial(fail, deep, sentry_sdk.capture_exception),
            monitor.flush,
        )
        show("Failed call, 10 frames", f"{ours:.0f} us, {ours / theirs:.2f}x sentry-sdk", "at most 0.25x")
        assert monitor.get_skill_health("deep").total_failures == ROUNDS * 1000


if __name__ == "__main__":
    main()
