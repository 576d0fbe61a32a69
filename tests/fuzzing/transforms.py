"""Runs a sample under one transform in both tiers, and compares them and the oracle."""

import copy
import gc
import io
import math
import os
import tempfile
import warnings
from contextlib import ExitStack, contextmanager, redirect_stdout, suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np

import retrograd as rg
from fuzzing import thresholds
from fuzzing.oracles import Oracle, close, flat, leaves
from fuzzing.samples import Unfit
from retrograd.autodiff.nested import Step
from retrograd.backends.cpu import Executable
from retrograd.compiler.options import Options
from retrograd.dispatch.dispatcher import dispatcher_for
from retrograd.dispatch.shadows import make_shadows
from retrograd.language.errors import Unsupported
from retrograd.optimize import inlining
from retrograd.runtime.memory import live_blocks
from retrograd.schedule.threads import chunks

FIRST_ORDER = ("grad", "vjp", "lanes", "jvp", "jvp_lanes", "jacobian", "budget")
CHECKS = ("jit", *FIRST_ORDER, "hvp", "nested", "inside")
# The interpreted tier's check, where the sample's own is about the compiler.
STAND_INS = {"jit": "value", "budget": "grad", "nested": "inside"}


def dot(first, second):
    return flat(first) @ flat(second)


def agree(got, want, tolerance, what):
    got, want = flat(got), flat(want)
    assert close(got, want, tolerance), f"{what} is wrong\n{got}, not\n{want}"


def same(got, want, tolerance, what):
    """Integers are equal, and arrays have one shape and dtype. A scalar's type may have widened."""
    for ours, theirs in zip(leaves(got), leaves(want), strict=True):
        if np.ndim(theirs):
            forms = [(np.shape(each), np.result_type(each)) for each in (ours, theirs)]
            assert forms[0] == forms[1], f"{what} has the wrong form\n{forms[0]}, not {forms[1]}"
        if np.result_type(theirs).kind in "fc":
            agree(ours, theirs, tolerance, what)
        else:
            assert np.array_equal(ours, theirs), f"{what} is wrong\n{ours!r}, not\n{theirs!r}"


def _is_floats(value):
    return isinstance(value, float | np.generic | np.ndarray) and np.result_type(value).kind == "f"


def _overlap(args):
    arrays = [each for each in leaves(args) if isinstance(each, np.ndarray)]
    return any(np.may_share_memory(*pair) for pair in combinations(arrays, 2))


def _inner_product(parts, weights):
    if len(parts) == 0:
        return 0.0
    return np.sum(parts[0] * weights[0]) + _inner_product(parts[1:], weights[1:])


class Trial:
    """One call of a sample, with a method for each of `CHECKS`."""

    def __init__(self, sample, module, loss, call):
        self.sample, self.module, self.oracle = sample, module, Oracle(sample, call)
        self.program, self.loss, self.wrt = module.program, loss, sample.wrt
        self.options = dict(sample.options)
        self.rng = np.random.default_rng(sample.seed)  # every call makes the same choices
        self.derivatives = []  # all that the check has been given, with the order of each
        if sample.check not in ("jit", "value") and not self.oracle.error:
            self.along_u, self.along_w, self.along_both = self.oracle.slopes

    def run(self):
        checked = self.options.get("check_bounds", True)
        if self.oracle.error and not (checked and self.sample.check in ("jit", "grad", "jvp")):
            raise Unfit
        try:
            with redirect_stdout(io.StringIO()) as printed:
                getattr(self, self.sample.check)()
        except Exception as error:
            if not self.oracle.error or isinstance(error, rg.CompileError | Unsupported):
                raise
            assert type(error) is self.oracle.error, f"another error than {self.oracle.error}"
            assert 'File "' in str(error), f"an error without a line\n{error}"
            if self.sample.orderly and self.sample.check == "jit" and "device" not in self.options:
                self.check_arguments()
        else:
            got, want = printed.getvalue(), self.oracle.printed
            assert got == want, f"the text printed is wrong\n{got!r}, not\n{want!r}"

    @contextmanager
    def arguments(self):
        self.args = self.oracle.args(self.module)
        yield self.args
        assert not self.oracle.error, f"no error\nCPython raises {self.oracle.error}"
        self.check_arguments()

    def check_arguments(self):
        same(self.args, self.oracle.final_args, self.oracle.tolerance, "an argument after the call")

    def check_value(self, value):
        same(value, self.oracle.value, self.oracle.tolerance, "the value")
        if self.sample.typed:
            got, want = (list(map(type, leaves(each))) for each in (value, self.oracle.value))
            assert got == want, f"a type is wrong\n{got}, not\n{want}"

    def check_slope(self, got, want, what, order=1):
        self.derivatives.append((got, order))
        agree(got, want, self.oracle.slope_tolerance(order), what)

    def check_gradient(self, gradient, seed):
        """The products are as exact as their largest terms, however those cancel."""
        for ours, u in zip(gradient, self.oracle.u, strict=True):
            assert np.shape(ours) == np.shape(u), "the gradient has the wrong shape"
        self.derivatives.append((gradient, 1))
        seed, scale = flat(seed), np.abs(flat((self.along_u, self.along_w))).max()
        got = dot(gradient, self.oracle.u), dot(gradient, self.oracle.w), scale
        self.check_slope(got, (seed @ self.along_u, seed @ self.along_w, scale), "the gradient")

    def seeds(self, *lanes):
        number, array = self.oracle.value
        weights = self.rng.uniform(-1, 1, (*lanes, *array.shape)).astype(array.dtype)
        factors = np.cos(np.arange(math.prod(lanes)), dtype=np.result_type(number))
        return factors.reshape(lanes)[()], weights

    def spread(self, direction):
        given = dict(zip(self.wrt, direction, strict=True))
        return tuple(given.get(k) for k in range(len(self.oracle.final_args)))

    def pullback(self):
        """Having spoilt all that the pullback should not depend on."""
        with self.arguments() as args:
            value, pullback = rg.vjp(self.program, *args, argnums=self.wrt, **self.options)
        self.check_value(value)
        for array in leaves((args, value)):
            if isinstance(array, np.ndarray):
                array[...] = math.nan if array.dtype.kind in "fc" else 111
        return pullback

    def jit(self):
        with self.arguments() as args:
            value = rg.jit(self.program, **self.options)(*args)
        self.check_value(value)

    def value(self):
        """What a program of any form gives when its floats are differentiated."""
        with self.arguments() as args:
            wrt = [k for k, each in enumerate(args) if _is_floats(each) and not _overlap(args)]
            derivative = rg.value_and_grad(
                lambda *a: (a[-1], self.program(*a[:-1])), (*wrt, len(args)), True
            )
            (_, value), _ = derivative(*args, 0.0)
        self.check_value(value)

    def grad(self):
        with self.arguments() as args:
            value, gradient = rg.value_and_grad(self.program, self.wrt, True, **self.options)(*args)
        self.check_value(value)
        self.check_gradient(gradient, (1.0, np.zeros_like(value[1])))

    def vjp(self):
        pullback = self.pullback()
        for seed in (self.seeds(), self.seeds()):
            self.check_gradient(pullback(copy.deepcopy(seed)), seed)

    def lanes(self):
        width = self.rng.choice([2, 3, 4, 8, 9])
        seeds = self.seeds(width)
        gradients = self.pullback().batched(copy.deepcopy(seeds))
        for lane in range(width):
            self.check_gradient([each[lane] for each in gradients], [each[lane] for each in seeds])

    def jvp(self):
        with self.arguments() as args:
            value, tangent = rg.jvp(self.program, args, self.spread(self.oracle.u), **self.options)
        self.check_value(value)
        self.check_slope(tangent, self.along_u, "the tangent")

    def jvp_lanes(self):
        mixes = self.rng.uniform(-1, 1, (self.rng.choice([2, 3, 4, 8, 9]), 2)).tolist()
        pairs = zip(self.oracle.u, self.oracle.w, strict=True)
        given = self.spread([np.array([s * u + t * w for s, t in mixes]) for u, w in pairs])
        with self.arguments() as args:
            value, tangents = rg.jvp(self.program, args, given, batched=True, **self.options)
        self.check_value(value)
        got = [[each[lane] for each in tangents] for lane in range(len(mixes))]
        self.check_slope(got, [s * self.along_u + t * self.along_w for s, t in mixes], "a lane")

    def jacobian(self):
        program, mode = self.program, str(self.rng.choice(["forward", "reverse"]))
        with self.arguments() as args:
            blocks = rg.jacobian(lambda *a: program(*a)[1], self.wrt, mode, **self.options)(*args)
        pairs = zip(blocks, self.oracle.u, strict=True)
        got = sum(np.tensordot(block, u, np.ndim(u)) for block, u in pairs)
        self.check_slope(got, self.along_u[1:], "the Jacobian")

    def check_second(self, got):
        self.check_slope(got, self.along_both[0], "the second derivative", order=2)

    def hvp(self):
        with self.arguments() as args:
            product = rg.hvp(self.loss, args, self.oracle.u, self.wrt, **self.options)
        self.check_second(dot(product, self.oracle.w))

    def nested(self):
        """One of the three ways to a second derivative that `hvp` does not take."""
        oracle, wrt = self.oracle, self.wrt
        inner, outer = [(True, True), (False, True), (False, False)][self.rng.integers(3)]
        slopes = tuple(range(1, 1 + len(wrt))) if inner else (1,)
        steps = Step(inner, wrt, (0,)), Step(outer, wrt, slopes)
        seeds = [1.0], list(oracle.u) if inner else [1.0]
        with self.arguments() as args:
            call = dispatcher_for(self.loss, Options(**self.options)).prepare(tuple(args), {})
            if call.flat.overlaps or "device" in self.options:  # only the API can pass those
                raise Unfit
            variant, operands = call.variant(*steps), list(args)
            for k, (step, direction) in enumerate(zip(steps, (oracle.u, oracle.w), strict=True)):
                given = dict(zip(wrt, copy.deepcopy(direction), strict=True))
                given = {} if step.reverse else given
                operands += make_shadows(operands, variant.shadowed[k], [], given=given)
                operands += seeds[k] if step.reverse else []
            results = variant.function()(*operands)
        self.check_second(dot(results[-len(wrt) :], oracle.w) if outer else results[-1])

    def inside(self, modes=None):
        """A second derivative whose first is taken in compiled code. A true mode is reverse."""
        loss, wrt, u, tangents = self.loss, self.wrt, self.oracle.u, self.spread(self.oracle.u)
        if _overlap(self.oracle.final_args):
            raise Unfit  # a derivative in compiled code may not write to such arrays
        inner, outer = modes or self.rng.integers(2, size=2)

        def by_reverse(*args):
            return _inner_product(rg.grad(loss, wrt)(*args), u)

        def by_forward(*args):
            return rg.jvp(loss, args, tangents)[1]

        slope = by_reverse if inner else by_forward
        with self.arguments() as args:
            if outer:
                first, gradient = rg.value_and_grad(slope, wrt, **self.options)(*args)
                second = dot(gradient, self.oracle.w)
            else:
                first, second = rg.jvp(slope, args, self.spread(self.oracle.w), **self.options)
        self.check_slope(first, self.along_u[0], "the first derivative")
        self.check_second(second)

    def budget(self):
        """One of the checks again, with too little memory for the whole tape."""
        args = self.oracle.args(self.module)
        needed = rg.explain(self.loss, *args, argnums=self.wrt, **self.options).tape_bytes
        self.options["memory"] = int(needed * self.rng.choice([0.3, 0.66]))
        checks = [self.grad] * 3 + [self.vjp, self.lanes] + [self.hvp] * self.sample.duals
        try:
            self.rng.choice(checks)()
        except MemoryError as error:  # not every loop can be checkpointed
            raise Unfit from error


@contextmanager
def loaded(sample):
    """The sample's module and the first result of its program, under the sample's settings."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(patch.dict(os.environ, RETROGRAD_CACHE_DIR=str(folder / "cache")))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", rg.SerialLoopWarning)
        warnings.filterwarnings("ignore", "divide by zero|overflow", RuntimeWarning)
        stack.callback(rg.set_num_threads, rg.get_num_threads())
        rg.set_num_threads(sample.threads)
        if sample.threads > 1:
            stack.enter_context(patch.multiple(chunks, LEAST_WORK=1.0))
        if not sample.optimised:
            stack.enter_context(patch.object(Executable, "hasty", True))
        if not sample.inline:
            stack.enter_context(patch.multiple(inlining, ALWAYS_INLINED=0))
            stack.enter_context(patch.object(inlining.inline_calls, "__defaults__", (-1,)))
        stack.enter_context(thresholds.moved(sample.thresholds))
        (folder / "sample.py").write_text(sample.source)
        try:
            module = sample.load(folder / "sample.py")
            program = module.program
        except Exception as error:
            raise Unfit from error
        yield module, lambda *args: program(*args)[0]


def interpreted(sample, module, loss, call):
    """The finished trial of the call in the interpreted tier, or None if that cannot be judged."""
    own = replace(sample, check=STAND_INS.get(sample.check, sample.check), options={})
    with patch.dict(os.environ, RETROGRAD_DISABLE_JIT="1"), suppress(Unfit):
        if not (trial := Trial(own, module, loss, call)).oracle.error:
            try:
                trial.run()
            except rg.CompileError as error:  # a fair answer of the compiler's alone
                raise AssertionError(f"the interpreted tier refuses: {error}") from error
            return trial
    return None


def compare_tiers(sample, module, loss, call):
    other = interpreted(sample, module, loss, call)
    if not sample.compiles:
        if other is None:
            raise Unfit
        return
    (trial := Trial(sample, module, loss, call)).run()
    if other and other.sample.check == sample.check:
        for (ours, order), (theirs, _) in zip(other.derivatives, trial.derivatives, strict=True):
            agree(ours, theirs, 2 * trial.oracle.slope_tolerance(order), "one of the two tiers")


def judge(sample):
    """Returns only if some call was compared with the oracle, and every such call agreed."""
    compared, excuse = 0, Unfit()
    with loaded(sample) as (module, loss):
        for call in range(sample.calls):
            before = live_blocks()
            try:
                compare_tiers(sample, module, loss, call)
                compared += 1
            except (Unfit, rg.RaceError) as error:  # other inputs may do better
                excuse = error
                continue
            if live_blocks() > before:
                gc.collect()
            assert live_blocks() <= before, "blocks leaked"
    if not compared:
        raise excuse
