"""Judges a kernel, and its derivatives, against CPython."""

import copy

import numpy as np

import retrograd as rg
from retrograd.ir import ops


def assert_runs_as_python(f, args, **options):
    """Its result and its arguments end as under CPython."""
    plain, compiled = copy.deepcopy(args), copy.deepcopy(args)
    want, got = f(*plain), rg.jit(f, **options)(*compiled)
    for ours, theirs in zip((got, *compiled), (want, *plain), strict=True):
        if theirs is not None:
            np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-10)


def float_positions(args):
    return tuple(k for k, arg in enumerate(args) if np.asarray(arg).dtype.kind == "f")


def direction(like):
    return np.cos(np.arange(np.size(like), dtype=float)).reshape(np.shape(like))[()]


def slope_by_differences(f, args, positions, step=1e-6):
    """Along `direction` in all of these arguments at once."""

    def moved(by):
        copies = copy.deepcopy(args)
        return f(*(a + by * direction(a) if k in positions else a for k, a in enumerate(copies)))

    return (moved(step) - moved(-step)) / (2 * step)


def assert_gradient(f, args, step=1e-6, **options):
    positions = float_positions(args)
    gradient = rg.grad(f, argnums=positions, **options)(*copy.deepcopy(args))
    terms = np.concatenate([np.ravel(each * direction(each)) for each in gradient])
    for_rounding = 1e-6 * np.abs(terms).sum() + 1e-7
    want = slope_by_differences(f, args, positions, step)
    np.testing.assert_allclose(terms.sum(), want, rtol=0, atol=for_rounding)


def assert_tangent(f, args, **options):
    positions = float_positions(args)
    tangents = tuple(direction(a) if k in positions else None for k, a in enumerate(args))
    _, got = rg.jvp(f, copy.deepcopy(args), tangents, **options)
    np.testing.assert_allclose(got, slope_by_differences(f, args, positions), rtol=1e-5, atol=1e-6)


def on_device(f, *args, **options):
    """The report on it, having made sure that no kernel was left on the host."""
    report = rg.explain(f, *args, device="cuda-sim", **options)
    assert f"{ops.KERNEL.name}(" in report.ir and "on the host" not in report.ir
    return report
