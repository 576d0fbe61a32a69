"""Judges random programs against CPython and dual numbers.

    python tests/random_programs.py FIRST LAST [--no-shrink] [--check NAME]

tries the seeds in range(FIRST, LAST), and prints each failure cut down to a few statements.
"""

import argparse
import copy
import gc
import math
import os
import sys
import tempfile
import types
import warnings
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from unittest.mock import patch

import duals
import numpy as np
from program_writer import HEADER, Writer

import retrograd as rg
from retrograd.api.buffers import make_shadows
from retrograd.api.dispatch import dispatcher_for
from retrograd.api.options import Options
from retrograd.optimize import inlining
from retrograd.parallel.lowering import chunks
from retrograd.pipeline import Pipeline, Step
from retrograd.runtime.memory import live_blocks

FLOAT_ARGUMENTS = (0, 1, 2, 4, 5)
_file_numbers = count()


class Unfit(Exception):
    """The program fails under CPython, or rounding decides too much of its result."""


@dataclass(frozen=True)
class Sample:
    seed: int
    n: int
    source: str
    wrt: tuple
    inline: bool  # if not, every helper is differentiated as a function
    simulation: bool  # long enough to be worth checkpoints
    threads: int  # above one, even the shortest parallel loop is shared out

    @staticmethod
    def draw(seed):
        """The first program of this seed that can be judged."""
        rng = np.random.default_rng(seed)
        while True:
            n = int(rng.choice([4, 5, 6, 7, 9, 11, 18, 35]))
            wrt = tuple(k for k in FLOAT_ARGUMENTS if rng.random() < 0.6) or (0,)
            simulation, threads = seed % 3 == 0, int(rng.integers(1, 4))
            inline = simulation or rng.random() < 0.5  # only the entry's loops get checkpoints
            source = Writer(int(rng.integers(2**62)), n).module(simulation)
            sample = Sample(seed, n, source, wrt, inline, simulation, threads)
            try:
                Oracle(sample)
            except Unfit:
                continue
            return sample

    def args(self):
        rng, n = np.random.default_rng(self.seed), self.n
        x, y, work = (rng.uniform(-1, 1, n) for _ in range(3))
        a, b = rng.uniform(0.2, 0.9, 2).tolist()
        return [x, y, rng.uniform(-1, 1, (n, n)), rng.integers(0, n, n), a, b, work]

    def direction(self, which):
        rng, args = np.random.default_rng([self.seed, which]), self.args()
        return tuple(rng.uniform(-1, 1, np.shape(args[k]))[()] for k in self.wrt)

    def load(self, path="<random program>"):
        module = types.ModuleType(__name__)
        exec(compile(self.source, path, "exec"), vars(module))
        return module

    def __str__(self):
        settings = f"n={self.n}, wrt={self.wrt}, inline={self.inline}, threads={self.threads}"
        return f"seed {self.seed}: {settings}\n{self.source.removeprefix(HEADER)}"


class Oracle:
    """A sample's results, number first, and their derivatives along `u` and `w`."""

    def __init__(self, sample):
        self.u, self.w = sample.direction(1), sample.direction(2)
        self.final_args = sample.args()
        try:
            with np.errstate(all="raise", under="ignore"):
                self.value = np.hstack(sample.load().program(*self.final_args))
                exact, nudged = self._dual_run(sample, 0.0), self._dual_run(sample, 1e-12)
        except (ArithmeticError, NameError, SyntaxError, TypeError, ValueError) as error:
            raise Unfit from error
        if not (np.abs(exact).max() < 1e4 and np.abs(exact - nudged).max() < 1e-8):
            raise Unfit
        self.along_u, self.along_w, self.along_both = exact[1:]

    def _dual_run(self, sample, nudge):
        module = sample.load()
        module.math, module.np = duals.MATH, duals.NUMPY
        args = sample.args()
        for k in (*FLOAT_ARGUMENTS, -1):  # chaos in a constant argument magnifies rounding too
            args[k] = duals.seeded(args[k] + nudge, 0.0, 0.0)
        for k, u, w in zip(sample.wrt, self.u, self.w, strict=True):
            args[k] = duals.seeded(sample.args()[k] + nudge * u, u, w)
        number, vector = module.program(*args)
        results = np.array([number, *vector], dtype=object)
        return np.array([duals.part(results, name) for name in ("value", "u", "w", "uw")])


def dot(first, second):
    return sum(np.vdot(a, b) for a, b in zip(first, second, strict=True))


def agree(got, want, what):
    scale = 1 + np.abs(want).max()
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-8 * scale, err_msg=what, equal_nan=False)


class Trial:
    """One check for each transform."""

    def __init__(self, sample, module):
        self.sample, self.oracle = sample, Oracle(sample)
        self.program, self.loss, self.wrt = module.program, module.loss, sample.wrt
        self.options = {}
        self.seeds = np.random.default_rng(sample.seed).uniform(-1, 1, (3, 1 + sample.n))

    @contextmanager
    def arguments(self):
        args = self.sample.args()
        yield args
        for got, want in zip(args, self.oracle.final_args, strict=True):
            agree(got, want, "an argument after the call")

    def check_value(self, value):
        agree(np.hstack(value), self.oracle.value, "the value")

    def check_gradient(self, gradient, seed):
        oracle = self.oracle
        got = dot(gradient, oracle.u), dot(gradient, oracle.w)
        agree(got, (seed @ oracle.along_u, seed @ oracle.along_w), "the gradient")

    def jit(self):
        with self.arguments() as args:
            self.check_value(rg.jit(self.program)(*args))

    def grad(self):
        with self.arguments() as args:
            differentiated = rg.value_and_grad(self.program, self.wrt, True, **self.options)
            value, gradient = differentiated(*args)
        self.check_value(value)
        self.check_gradient(gradient, np.eye(1 + self.sample.n)[0])

    def vjp(self):
        with self.arguments() as args:
            value, pullback = rg.vjp(self.program, *args, argnums=self.wrt, **self.options)
        self.check_value(value)
        for array in (*args, value[1]):
            if isinstance(array, np.ndarray):
                array[...] = math.nan if array.dtype == float else 10**9
        singles = [copy.deepcopy(pullback((seed[0], seed[1:]))) for seed in self.seeds]
        for gradient, seed in zip(singles, self.seeds, strict=True):
            self.check_gradient(gradient, seed)
        lanes = pullback.batched((self.seeds[:, 0], self.seeds[:, 1:]))
        for got, want in zip(lanes, zip(*singles, strict=True), strict=True):
            agree(got, np.array(want), "lanes against width one")

    def jvp(self):
        """With `vjp`, this checks the dot-product identity: both must equal `along_u`."""
        given = dict(zip(self.wrt, self.oracle.u, strict=True))
        with self.arguments() as args:
            value, tangent = rg.jvp(self.program, args, [given.get(k) for k in range(len(args))])
        self.check_value(value)
        agree(np.hstack(tangent), self.oracle.along_u, "the tangent")

    def hvp(self):
        with self.arguments() as args:
            product = rg.hvp(self.loss, args, self.oracle.u, self.wrt, **self.options)
        agree(dot(product, self.oracle.w), self.oracle.along_both[0], "the second derivative")

    def nested(self):
        """One of the three ways to a second derivative that `hvp` does not take."""
        oracle, wrt = self.oracle, self.wrt
        inner, outer = [(True, True), (False, True), (False, False)][self.sample.seed // 3 % 3]
        slopes = tuple(range(1, 1 + len(wrt))) if inner else (1,)
        steps = Step(inner, wrt, (0,)), Step(outer, wrt, slopes)
        seeds = [1.0], list(oracle.u) if inner else [1.0]
        with self.arguments() as args:
            variant = dispatcher_for(self.loss, Options()).prepare(tuple(args), {}).variant(*steps)
            operands = list(args)
            for k, (step, direction) in enumerate(zip(steps, (oracle.u, oracle.w), strict=True)):
                given = (
                    {} if step.reverse else dict(zip(wrt, copy.deepcopy(direction), strict=True))
                )
                operands += make_shadows(operands, variant.shadowed[k], [], given=given)
                operands += seeds[k] if step.reverse else []
            results = variant.function()(*operands)
        found = dot(results[-len(wrt) :], oracle.w) if outer else results[-1]
        agree(found, oracle.along_both[0], f"the second derivative by {steps}")

    def budget(self):
        """One of the checks again, with too little memory for the whole tape."""
        if self.sample.simulation:
            needed = rg.explain(self.loss, *self.sample.args(), argnums=self.wrt).tape_bytes
            self.options = {"memory": needed * 2 // 3}
            with suppress(MemoryError):  # not every loop can be checkpointed
                (self.grad, self.vjp, self.hvp)[self.sample.seed // 3 % 3]()


CHECKS = ("jit", "grad", "vjp", "jvp", "hvp", "nested", "budget")


@contextmanager
def _settings(sample, folder):
    with ExitStack() as stack:
        stack.enter_context(patch.dict(os.environ, RETROGRAD_CACHE_DIR=str(Path(folder, "cache"))))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", rg.SerialLoopWarning)
        stack.callback(rg.set_num_threads, rg.get_num_threads())
        rg.set_num_threads(sample.threads)
        if sample.threads > 1:
            stack.enter_context(patch.multiple(chunks, LEAST_WORK=1.0))
        if not sample.inline:
            stack.enter_context(patch.multiple(inlining, ALWAYS_INLINED=0, GROWTH_PER_CALLEE=-1))
        yield


def failure(sample, checks=CHECKS):
    """The first check that fails and its exception, or None."""
    with tempfile.TemporaryDirectory() as folder, _settings(sample, folder):
        path = Path(folder, f"program{next(_file_numbers)}.py")
        path.write_text(sample.source)
        trial = Trial(sample, sample.load(path))
        for check in checks:
            before = live_blocks()
            try:
                getattr(trial, check)()
                if live_blocks() > before:
                    gc.collect()
                assert live_blocks() <= before, "blocks leaked"
            except Exception as error:
                return check, error
    return None


def _without_statement(lines, start):
    """Also without the statement's body, or with the body in its place."""
    margin = len(lines[start]) - len(lines[start].lstrip())
    end = start + 1
    while end < len(lines) and lines[end].startswith(" " * (margin + 1)):
        end += 1
    yield lines[:start] + lines[end:]
    if end > start + 1:
        yield lines[:start] + [line[4:] for line in lines[start + 1 : end]] + lines[end:]


def shrink(sample, check, error):
    """Delete statements for as long as the check fails in the same way."""
    lines, position = sample.source.splitlines(), HEADER.count("\n")
    while position < len(lines):
        line = lines[position].strip()
        essential = not line or line.startswith(("count", "return", "def program", "def loss"))
        for shorter in () if essential else _without_statement(lines, position):
            candidate = replace(sample, source="\n".join(shorter) + "\n")
            try:
                found = failure(candidate, [check])
            except (Unfit, SyntaxError):
                continue
            if found and type(found[1]) is type(error):
                sample, lines = candidate, shorter
                break
        else:
            position += 1
    return sample


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--no-shrink", action="store_true")
    parser.add_argument("--check", choices=CHECKS, action="append")
    flags = parser.parse_args()
    Pipeline.verifying = True
    cache = tempfile.TemporaryDirectory()  # code from the user's cache would not be verified
    os.environ["RETROGRAD_CACHE_DIR"] = cache.name
    failed = 0
    for seed in range(flags.first, flags.last):
        print(f"seed {seed}", end="\r", flush=True)
        sample = Sample.draw(seed)
        if found := failure(sample, flags.check or CHECKS):
            failed += 1
            print(f"\nFAILED seed {seed}, {found[0]}: {found[1]!r:.500}", flush=True)
            if not flags.no_shrink:
                print(shrink(sample, *found), flush=True)
    print(f"\n{flags.last - flags.first - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
