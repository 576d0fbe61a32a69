"""Judges random programs against CPython, and prints each that fails, cut down."""

import argparse
import itertools
import secrets
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

from fuzzing import families
from fuzzing.families import CEILINGS, FAMILIES, Outcome
from fuzzing.shrinking import shrink
from fuzzing.workers import Lost, Worker

VERDICTS = ("checked", "refused", "skipped", "failed")
SECONDS_BETWEEN_REPORTS = 30
SLOW_SECONDS = 12  # of CPU time, from which a program is named


class Run:
    def __init__(self, flags):
        self.flags, self.names = flags, flags.family or list(FAMILIES)
        self.counted = [name for name in self.names if FAMILIES[name].compiled] or self.names
        self.seeds, self.lock, self.stopped = itertools.count(flags.seed), threading.Lock(), False
        self.tally, self.refusals = Counter(), Counter()
        self.start = self.reported = time.monotonic()

    def total(self, verdict, names):
        return sum(self.tally[name, verdict] for name in names)

    def unfinished(self):
        judged = self.total("checked", self.counted) + self.total("failed", self.counted)
        return judged < self.flags.count and not self.stopped and not self.excesses()

    def excesses(self):
        return [
            f"FAILED over {ceiling:.0%} of {name} was {verdict}"
            for name in self.names
            for verdict, ceiling in CEILINGS.items()
            if families.is_over_ceiling(
                verdict, self.tally[name, verdict], sum(self.tally[name, v] for v in VERDICTS)
            )
        ]

    def work(self):
        with closing(Worker(self.flags.patience)) as worker:
            while self.unfinished():
                seed, start = next(self.seeds), worker.cpu_seconds
                name = families.family_of(seed, self.names)
                try:
                    sample = worker.call(families.draw, name, seed)
                except Lost as lost:
                    raise Lost(f"{lost}, while drawing seed {seed} of {name}") from None
                if self.flags.simulated:
                    sample = replace(sample, options=sample.options | {"device": "cuda-sim"})
                if self.flags.interpreted and FAMILIES[name].compiled:
                    sample = replace(sample, compiles=False)
                found = _outcome(worker, name, sample)
                self.record(seed, name, sample, found, worker.cpu_seconds - start)
                if found.verdict == "failed":
                    self.report_failure(worker, name, sample, found)

    def record(self, seed, name, sample, found, seconds):
        with self.lock:
            self.tally[name, found.verdict] += 1
            self.tally[name, "seconds"] += seconds
            self.tally[name, "simulated"] += (
                found.verdict == "checked" and "device" in sample.options
            )
            if seconds > SLOW_SECONDS:
                print(f"SLOW {seconds:.0f} s for {sample.check}: --family {name} --seed {seed}")
            if found.verdict == "refused":
                self.refusals[found.reason] += 1
            if (now := time.monotonic()) > self.reported + SECONDS_BETWEEN_REPORTS:
                self.reported = now
                checked, failed = (
                    self.total("checked", self.counted),
                    self.total("failed", FAMILIES),
                )
                print(f"{now - self.start:.0f} s: {checked} checked, {failed} failed, seed {seed}")

    def report_failure(self, worker, name, sample, found):
        def still_fails(candidate):
            nonlocal found
            again = _outcome(worker, name, candidate)
            if alike := (again.verdict, again.reason) == (found.verdict, found.reason):
                found = again
            return alike

        args = f"--family {name} --seed {sample.seed} --count 1"
        args += " --simulated" * self.flags.simulated + " --interpreted" * self.flags.interpreted
        print(f"FAILED {found.reason}\n  make fuzz ARGS='{args}'")
        shrunk = shrink(sample, still_fails, self.flags.shrink)
        print(f"{'-' * 80}\n{shrunk}\n{found.detail}{'-' * 80}")

    def summarise(self):
        for reason, times in self.refusals.most_common(8):
            print(f"{times:6} x {reason}")
        columns = (*VERDICTS, "simulated", "seconds")
        print(" " * 10, *(f"{column:>9}" for column in columns))
        rows = [(name, [name]) for name in self.counted] + [("total", self.counted)]
        for label, names in rows + [
            (name, [name]) for name in self.names if name not in self.counted
        ]:
            print(f"{label:10}", *(f"{self.total(column, names):9.0f}" for column in columns))
        print(f"Seeds {self.flags.seed} to {next(self.seeds) - 1}.")


def _outcome(worker, name, sample):
    try:
        return worker.call(families.outcome, name, sample)
    except Lost as lost:
        return Outcome("failed", str(lost))


def main(argv=None):
    parser = argparse.ArgumentParser(prog="make fuzz ARGS=", description=__doc__)
    option = parser.add_argument
    option("--count", type=int, default=1000, help="programs to compare with the oracle")
    option("--seed", type=int, default=secrets.randbelow(10**12), help="the first; else random")
    option("--workers", type=int, default=2)
    option("--family", choices=FAMILIES, action="append")
    option("--simulated", action="store_true", help="run every program on cuda-sim")
    option("--interpreted", action="store_true", help="judge that tier alone, which is quicker")
    option("--shrink", type=float, default=120, help="seconds to spend on each failure")
    option("--patience", type=float, default=600, help="seconds after which a program has hung")
    run = Run(parser.parse_args(argv))
    print(f"First seed: {run.flags.seed}")
    with ThreadPoolExecutor(run.flags.workers) as pool:
        jobs = [pool.submit(run.work) for _ in range(run.flags.workers)]
        try:
            for job in jobs:
                job.result()
        except KeyboardInterrupt:
            print("Interrupted: finishing the programs in hand.")
        finally:
            run.stopped = True
    run.summarise()
    for excess in run.excesses():
        print(excess)
    return 1 if run.total("failed", FAMILIES) or run.excesses() else 0


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)
    sys.exit(main())
