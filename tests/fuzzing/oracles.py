"""What one call must give, by CPython: values as written, and slopes by duals or differences."""

import dataclasses
import io
import warnings
from contextlib import contextmanager, redirect_stdout
from functools import cached_property

import numpy as np

from fuzzing import duals
from fuzzing.samples import Inputs, Unfit

# Compiled code must raise these too. Any other means that the sample is not a valid program.
RUN_TIME_ERRORS = IndexError, AssertionError, UnboundLocalError, ZeroDivisionError


def leaves(value):
    if dataclasses.is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, tuple | list):
        return [leaf for part in value for leaf in leaves(part)]
    return [] if value is None else [value]


def flat(value):
    """A complex number is its two parts."""
    parts = ((x.real, x.imag) if np.iscomplexobj(x) else (x,) for x in leaves(value))
    return np.concatenate([np.zeros(0), *(np.ravel(each) for part in parts for each in part)])


def close(got, want, tolerance):
    """To within `tolerance` of the largest finite number wanted, or of one."""
    scale = 1 + np.abs(want[np.isfinite(want)]).max(initial=0.0)
    return got.shape == want.shape and np.allclose(got, want, 0, tolerance * scale, equal_nan=True)


@contextmanager
def strictly():
    """An invalid operation, such as making an integer of NaN, may have no one right result."""
    with np.errstate(all="ignore", invalid="raise"), warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@contextmanager
def _judging():
    try:
        with strictly(), redirect_stdout(None):
            yield
    except Exception as error:
        raise Unfit from error


class Oracle:
    """The result or the error, the final arguments, the text printed, and slopes along `u`, `w`."""

    def __init__(self, sample, call):
        self.sample, self.call = sample, call
        self.tolerance = 2e-4 if sample.single else 1e-8
        with _judging():
            self.module = sample.load()
            with redirect_stdout(io.StringIO()) as printed:
                self.error, self.value, self.final_args = self._run(0.0)
            self.printed = printed.getvalue()
            for nudge in (1e-6, -1e-6) if sample.single else (1e-12, -1e-12):
                error, *nudged = self._run(nudge)
                assert error is self.error
                pairs = zip(leaves(nudged), leaves((self.value, self.final_args)), strict=True)
                assert all(close(flat(a), flat(b), self.tolerance / 2) for a, b in pairs)
            self.u, self.w = self._direction(1), self._direction(2)

    def args(self, module, finish=lambda floats: floats):
        return list(module.arguments(Inputs(self.sample.seed, self.call, finish)))

    def _run(self, nudge):
        rng = np.random.default_rng(0)
        args = self.args(self.module, lambda x: x + nudge * rng.uniform(-1, 1, x.shape))
        try:
            return None, self.module.program(*args), args
        except RUN_TIME_ERRORS as error:
            if isinstance(error, ZeroDivisionError) and not str(error).startswith("integer"):
                raise  # compiled code gives inf or NaN
            return type(error), None, args

    def _direction(self, which):
        rng, args = np.random.default_rng([self.sample.seed, which]), self.args(self.module)

        def like(arg):
            u = rng.uniform(-1, 1, np.shape(arg))
            u = u + 1j * rng.uniform(-1, 1, u.shape) if np.iscomplexobj(arg) else u
            return u.astype(np.result_type(arg))[()]

        return tuple(like(args[k]) for k in self.sample.wrt)

    @cached_property
    def slopes(self):
        """Of the flattened result: along `u`, along `w`, and the second derivative along both."""
        with _judging(), np.errstate(divide="raise"):  # a path through infinity has no slope
            found = self._by_duals() if self.sample.duals else self._by_differences()
            assert np.abs(flat((self.value, found))).max() < 1e4
        return found

    def slope_tolerance(self, order):
        if self.sample.single:
            return 2e-3
        return self.tolerance if self.sample.duals else (1e-6, 2e-4)[order - 1]

    def _moved(self, module, move, finish=lambda floats: floats):
        """The result, once each argument of `wrt` has been changed where it lies."""
        args = self.args(module, finish)
        for k, u, w in zip(self.sample.wrt, self.u, self.w, strict=True):
            if isinstance(args[k], np.ndarray):
                wide = np.result_type(u, np.float64)
                args[k][...] = move(args[k], u.astype(wide), w.astype(wide))
            else:
                args[k] = move(args[k], float(u), float(w))
        return module.program(*args)

    def _by_duals(self):
        module = self.sample.load()
        module.math, module.np = duals.MATH, duals.NUMPY

        def run(nudge):  # chaos in a constant argument magnifies rounding too
            number, array = self._moved(
                module,
                lambda x, u, w: duals.seeded(duals.part(x, "value") + nudge * u, u, w),
                lambda x: duals.seeded(x + nudge, 0.0, 0.0),
            )
            results = np.array([number, *array.flat], dtype=object)
            return np.array([duals.part(results, name) for name in ("u", "w", "uw")])

        exact = run(0.0)
        assert np.abs(exact - run(1e-12)).max() < 1e-8
        return tuple(exact)

    def _by_differences(self):
        doubled = self.sample.source.replace("float32", "float64")
        module = dataclasses.replace(self.sample, source=doubled).load()

        def at(s, t):
            return flat(self._moved(module, lambda x, u, w: x + s * u + t * w))

        def first(s, t, h=1e-5):
            far, near = at(2 * h * s, 2 * h * t), at(h * s, h * t)
            far_back, back = at(-2 * h * s, -2 * h * t), at(-h * s, -h * t)
            ahead, behind = 4 * near - far - 3 * centre, 3 * centre - 4 * back + far_back
            assert close(ahead / (2 * h), behind / (2 * h), 2e-7), "a kink"
            # Steps that each cross one tooth of `1 % x` see a smooth function that is not there.
            fine, slope = h / 137, (near - back) / (2 * h)
            assert close((at(fine * s, fine * t) - centre) / fine, slope, 1e-3), "aliasing"
            return slope

        def second(h):
            return (at(h, h) - at(h, -h) - at(-h, h) + at(-h, -h)) / (4 * h * h)

        centre, both = at(0, 0), second(1e-4)
        assert close(centre, flat(self.value), self.tolerance) and close(second(2e-4), both, 5e-5)
        return first(1, 0), first(0, 1), both
