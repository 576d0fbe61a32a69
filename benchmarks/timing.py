"""The one way that the benchmarks take a time."""

import statistics
import time


def medians(*contenders, rounds=9):
    """Median seconds of each function. They take turns, so drift favours nobody."""
    seconds = [[] for _ in contenders]
    for round_ in range(rounds + 1):
        for taken, run in zip(seconds, contenders, strict=True):
            start = time.perf_counter()
            run()
            if round_:  # the first compiles
                taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in seconds]
