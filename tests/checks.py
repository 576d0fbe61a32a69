"""Judges a scalar function's compiled value and derivatives by CPython and by differences."""

import dataclasses
from collections.abc import Callable

import numpy as np

import retrograd as rg


@dataclasses.dataclass(frozen=True)
class Case:
    """`args()` makes fresh arguments. `expect` is the gradient where differences cannot judge."""

    f: Callable
    args: Callable
    wrt: tuple
    expect: tuple | None = None
    options: dict = dataclasses.field(default_factory=dict)

    def moved(self, offsets):
        args = list(self.args())
        for position, offset in offsets.items():
            args[position] += offset
        return args

    def direction(self, phase=0.0):
        """An offset for each of `wrt`."""
        args = self.args()
        return {k: wiggle(np.shape(args[k]), phase + k) for k in self.wrt}

    def difference(self, function, direction, step):
        above, below = (
            flatten(function(*self.moved({k: h * offset for k, offset in direction.items()})))
            for h in (step, -step)
        )
        return (above - below) / (2 * step)

    def gradient(self):
        if self.expect is not None:
            return self.expect
        gradient = tuple(np.zeros(np.shape(self.args()[k])) for k in self.wrt)
        for position, slopes in zip(self.wrt, gradient, strict=True):
            for index in np.ndindex(slopes.shape):
                unit = np.zeros(slopes.shape)
                unit[index] = 1.0
                (slopes[index],) = self.difference(self.f, {position: unit[()]}, 1e-5)
        return gradient


def case(*, args, wrt, expect=None):
    """Marks a program, which stays a plain function, for `cases_in` to find."""

    def mark(f):
        f.case = Case(f, args, wrt, expect)
        return f

    return mark


def cases_in(*modules):
    return [each.case for module in modules for each in vars(module).values() if _is_case(each)]


def _is_case(value):
    return isinstance(getattr(value, "case", None), Case)


def wiggle(shape, phase=0.0):
    """Repeatable numbers with no pattern to speak of."""
    return np.cos(1.7 * np.arange(np.prod(shape, dtype=int)) ** 1.3 + phase).reshape(shape)[()]


def flatten(value):
    if dataclasses.is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, tuple | list):
        return np.concatenate([flatten(part) for part in value])
    return np.ravel(value).astype(float)


def agree(got, want, tolerance=1e-12):
    """To within `tolerance` of the largest finite number wanted."""
    got, want = flatten(got), flatten(want)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0.0) or 1.0
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * scale, strict=True)


def check_value(case):
    args, plain = case.args(), case.args()
    agree(rg.jit(case.f, **case.options)(*args), case.f(*plain), 1e-10)
    agree(args, plain, 1e-10)


def check_gradient(case):
    plain, gradient = case.args(), case.gradient()
    value = case.f(*plain)
    for _ in range(2):
        args = case.args()
        got_value, got_gradient = rg.value_and_grad(case.f, case.wrt, **case.options)(*args)
        agree(got_value, value, 1e-10)
        agree(args, plain, 1e-10)
        for got, want in zip(got_gradient, gradient, strict=True):
            assert np.shape(got) == np.shape(want)
            agree(got, want, 1e-6)


def check_lanes(case, widths=(3,)):
    gradient = flatten(case.gradient())
    _, pullback = rg.vjp(case.f, *case.args(), argnums=case.wrt, **case.options)
    for width in widths:
        seeds = np.arange(1.0, width + 1)
        lanes = pullback.batched(seeds)
        for lane, seed in enumerate(seeds):
            got = [part[lane] for part in lanes]
            agree(got, seed * gradient, 1e-6)
            agree(got, pullback(seed))


def check_jvp(case):
    args, direction = case.args(), case.direction()
    terms = flatten(case.gradient()) * flatten(list(direction.values()))
    _, tangent = rg.jvp(case.f, args, [direction.get(k) for k in range(len(args))], **case.options)
    np.testing.assert_allclose(tangent, terms.sum(), rtol=0, atol=1e-6 * np.abs(terms).sum())


def check_hvp(case):
    """Against differences of the gradient, which `check_gradient` vouches for."""
    direction = case.direction()
    want = case.difference(rg.grad(case.f, case.wrt), direction, 1e-6)
    got = flatten(rg.hvp(case.f, case.args(), tuple(direction.values()), case.wrt, **case.options))
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-5 * (1 + np.abs(want).max(initial=0)))
