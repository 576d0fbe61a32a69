import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from machine_code import HERE, program

from retrograd.backends.cpu import compile_program
from retrograd.ir import ops
from retrograd.ir.types import F32, F64, Array
from retrograd.runtime import loader

NAMES = ["exp", "expm1", "tanh", "log", "log1p", "sin", "cos"]
COMPOSED = ["cbrt", "exp2", "log2", "log10", "sinh", "cosh", "atan"]
IN_NUMPY = {"atan": "arctan", "atan2": "arctan2", "pow": "power"}

pytestmark = [
    pytest.mark.optimised,
    pytest.mark.skipif(not loader.has_fma(), reason="libm serves a CPU without FMA"),
]


def three_ways(name, type):
    """Compiles the function in a vector loop, in a cold loop, and in a callee."""
    array = Array(type, (None,))

    def body(b, x):
        def mapped(apply, **info):
            out = b.alloc(type, b.shape(x))
            info = ops.LoopInfo(**info)
            b.for_loop(
                b.dim(x, 0), (), lambda i: b.store(out, apply(b.load(x, [i])), [i]), info=info
            )
            return out

        def inline(value):
            return b.emit(ops.BY_NAME[name], value)

        calling = mapped(lambda value: b.call("once", [value], [type])[0])
        return mapped(inline), mapped(inline, fallback=True), calling

    once = program([type], lambda b, x: [b.emit(ops.BY_NAME[name], x)]).main
    return compile_program(program([array], body, once=once))


def arguments(type, count=40_000):
    """Every magnitude, the ranges where results are finite, and the hardest neighbourhoods."""
    rng, info = np.random.default_rng(0), np.finfo(type.dtype)
    multiples = np.concatenate([np.arange(200), rng.integers(0, 2 ** (type.bits // 2), 4000)])
    edges = np.array(
        [0, 1, info.smallest_subnormal, info.smallest_normal, info.max, np.inf, np.nan]
    )
    with np.errstate(all="ignore"):
        centres = np.concatenate([multiples * np.pi / 2, edges, np.log(edges)]).astype(type.dtype)
        patterns = np.frombuffer(rng.bytes(count * type.bits // 8), type.dtype)
        spreads = [rng.uniform(0, size, count) for size in (1e-3, 1, 3, 20, 120, 800, 2**15)]
        near = [np.nextafter(centres, type.dtype.type(side)) for side in (0, np.inf)]
        x = np.concatenate([patterns, *spreads, centres, *near]).astype(type.dtype)
        return rng.permutation(np.concatenate([x, -x]))


def errors_in_ulps(actual, exact):
    rounded = exact.astype(actual.dtype)
    ordinary = np.isfinite(rounded) & (exact != 0)
    np.testing.assert_array_equal(actual[~ordinary], rounded[~ordinary])
    assert (np.signbit(actual) == np.signbit(rounded))[~np.isnan(rounded)].all()
    return (abs(actual - exact) / np.spacing(abs(rounded)))[ordinary]


@pytest.mark.heavy(keep=7)
@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize("name", NAMES + COMPOSED)
def test_every_form_gives_the_same_bits_within_two_ulps(name, type):
    executable, x = three_ways(name, type), arguments(type)
    vector, *others = executable.function("main")(x)
    assert {loop.at for loop in executable.vectorised} == {HERE}
    for other in others:
        np.testing.assert_array_equal(other, vector)
    wider = np.float64 if type is F32 else np.longdouble
    if np.finfo(wider).nmant == np.finfo(type.dtype).nmant:
        pytest.skip("this platform has no wider float")
    with np.errstate(all="ignore"):
        exact = getattr(np, IN_NUMPY.get(name, name))(x.astype(wider))
        assert errors_in_ulps(vector, exact).max() < 2


def of_two(name, type):
    """Compiles the function in a vector loop and in a cold one."""

    def body(b, x, y):
        def mapped(**info):
            def trip(i):
                b.store(out, b.emit(ops.BY_NAME[name], b.load(x, [i]), b.load(y, [i])), [i])

            out = b.alloc(type, b.shape(x))
            b.for_loop(b.dim(x, 0), (), trip, info=ops.LoopInfo(**info))
            return out

        return mapped(), mapped(fallback=True)

    return compile_program(program([Array(type, (None,))] * 2, body))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("type", [F32, F64], ids=str)
@pytest.mark.parametrize(("name", "ulps"), [("pow", 1), ("atan2", 2), ("hypot", 2)])
def test_functions_of_two_arguments(name, ulps, type):
    edges = [0, 1, 0.5, 2, 3, 1e-30, np.inf, np.nan]
    corners = np.meshgrid(*[np.array([*edges, *np.negative(edges)], type.dtype)] * 2)
    x = np.concatenate([arguments(type), corners[0].ravel()])
    y = np.concatenate([arguments(type)[::-1], corners[1].ravel()])
    executable = of_two(name, type)
    vector, scalar = executable.function("main")(x, y)
    assert executable.vectorised
    np.testing.assert_array_equal(scalar, vector)
    if np.finfo(np.longdouble).nmant == np.finfo(type.dtype).nmant:
        pytest.skip("this platform has no wider float")
    with np.errstate(all="ignore"):
        exact = getattr(np, IN_NUMPY.get(name, name))(x.astype(np.longdouble), y)
        assert errors_in_ulps(vector, exact).max() < ulps


def test_a_power_that_a_float_can_hold_is_exact():
    roots, halves = (each.ravel() for each in np.meshgrid(np.arange(1, 300), np.arange(7)))
    found, _ = of_two("pow", F64).function("main")(roots**2.0, halves / 2)
    np.testing.assert_array_equal(found, roots**halves)


def test_erf_against_libm():
    x = np.concatenate([np.linspace(-7, 7, 50_001), [0.0, -0.0, 1e-300, np.inf, -np.inf, np.nan]])
    vector, *others = three_ways("erf", F64).function("main")(x)
    np.testing.assert_array_equal(others, [vector] * 2)
    assert errors_in_ulps(vector, np.array([*map(math.erf, x)])).max() <= 2


@pytest.mark.parametrize(("name", "method"), [("exp", Decimal.exp), ("log", Decimal.ln)])
def test_against_decimal_arithmetic(name, method):
    x = np.random.default_rng(1).uniform(0.01, 30, 500)
    actual = three_ways(name, F64).function("main")(x)[0]
    with localcontext(prec=40):
        for argument, result in zip(x, actual):
            error = abs(method(Decimal(argument)) - Decimal(result))
            assert error < 2 * Decimal(np.spacing(abs(result)))


@pytest.mark.parametrize("name", NAMES)
def test_strict_float_gives_the_bits_of_math(name):
    built = program([F64], lambda b, x: [b.emit(ops.BY_NAME[name], x)])
    run = compile_program(built, strict_float=True).function("main")
    for x in np.random.default_rng(2).uniform(0.01, 5, 300):
        assert run(x) == (getattr(math, name)(x),)


@pytest.mark.parametrize(
    ("name", "x", "exact"),
    [
        ("exp", 0, 1),
        ("log", 1, 0),
        ("log", math.e, 1),
        ("cos", 0, 1),
        ("sin", math.pi / 2, 1),
        ("log2", 8, 3),
        ("log10", 1e15, 15),
        ("cbrt", -27, -3),
        ("exp2", -9, 2**-9),
        ("cosh", 0, 1),
        ("atan", 1, math.pi / 4),
    ],
)
def test_familiar_values_are_exact(name, x, exact):
    built = program([F64], lambda b, x: [b.emit(ops.BY_NAME[name], x)])
    assert compile_program(built).function("main")(x) == (exact,)
