"""How the benchmarks take their times."""

import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor


def medians(*contenders, rounds=9):
    """Median seconds of each function. They take turns, so drift favours nobody."""
    for run in contenders:
        run()  # compiles
    turns = [[seconds_of(run, 1)[0] for run in contenders] for _ in range(rounds)]
    seconds = zip(*turns, strict=True)
    return [statistics.median(taken) for taken in seconds]


def seconds_of(run, rounds=7):
    """The seconds that each of several runs takes. The caller has warmed it up."""
    taken = []
    for _ in range(rounds):
        start = time.perf_counter()
        run()
        taken.append(time.perf_counter() - start)
    return taken


def medians_apart(measure, tools, *args):
    """By tool, the median of the seconds and the answer that `measure(tool, *args)` gives.

    Each tool gets a fresh process and all cores, twice over and in turn, so that neither idle
    thread pools nor drift favour any.
    """
    seconds, answers = {tool: [] for tool in tools}, {}
    for tool in 2 * tuple(tools):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            taken, answers[tool] = process.submit(measure, tool, *args).result()
        seconds[tool] += taken
    return {tool: statistics.median(taken) for tool, taken in seconds.items()}, answers
