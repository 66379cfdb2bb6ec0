"""Timing calls fairly, and printing Markdown tables."""

import statistics
import time


def timed(call):
    begin = time.perf_counter()
    result = call()
    return time.perf_counter() - begin, result


def race(calls, rounds=5, budget=2.0):
    """Give each call's median time. The calls take turns, after one warm-up each."""
    warm = {name: timed(call)[0] for name, call in calls.items()}
    # A first call may have loaded a kernel.
    warm = {name: timed(calls[name])[0] if first < 1 else first for name, first in warm.items()}
    times, last = {name: [] for name in calls}, None
    for turn in range(rounds):
        for name, call in calls.items():
            if turn and warm[name] * (turn + 1) > budget:
                continue
            if name != last:
                time.sleep(0.01)  # The last call's threads spin for a while, on a core.
            last = name
            repeats = max(1, min(200, int(0.03 / warm[name])))
            times[name].append(statistics.median(timed(call)[0] for _ in range(repeats)))
    return {name: statistics.median(found) for name, found in times.items()}


def duration(seconds):
    unit, size = next(
        (u, s) for u, s in [("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)] if seconds >= s
    )
    return f"{seconds / (size or 1e-9):.3g} {unit}"


def header(*titles):
    print()
    row(*titles)
    row(*["---"] * len(titles))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
