"""Operators and scalar functions give CPython's values, types and exceptions."""

import itertools
import math

import numpy as np
import pytest
from differential import agrees, assert_same, execute, outcome, run, translated

from retrograd import CompileError
from retrograd.ir import ops

SCALARS = [
    *(True, 3, -7, 300, 2.5, np.True_, np.int8(-5), np.uint8(200), np.int32(2), np.int64(-3)),
    *(np.uint64(2**63 + 1), np.float32(1.5), np.float64(-0.75)),
]
FLOATS = [0.0, -0.0, 0.3, 1.0, -1.0, 2.5, -3.5, 1e-310, 5e-324, 1.7e308, math.inf, math.nan]


def agrees_where_defined(function, calls, **tolerance):
    """Skips the calls on which the manual says that we differ, and checks that TypeErrors match."""
    compared = 0
    for args in calls:
        expected, raised = outcome(lambda: function(*args))  # noqa: B023
        if isinstance(expected, np.float16) or (raised and issubclass(raised, TypeError)):
            with pytest.raises(CompileError):
                translated(function, *args)
        elif not isinstance(expected, complex) and not (
            type(expected) is int and abs(expected) >= 2**63
        ):
            agrees(function, args, **tolerance)
            compared += 1
    assert compared


@pytest.mark.heavy(keep=5)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x * y,
        lambda x, y: x / y,
        lambda x, y: divmod(x, y),
        lambda x, y: (x & y, x | y, x ^ y),
        lambda x, y: x << y,
        lambda x, y: x >> y,
        lambda x, y: (x < y, x <= y, x == y, x != y, x > y, x >= y),
    ],
)
def test_operators_promote_as_numpy_does(function):
    agrees_where_defined(function, itertools.product(SCALARS, repeat=2))


def test_powers():
    agrees_where_defined(
        lambda x, y: x**y, itertools.product(SCALARS, [True, 0, 3, 1.5, np.int8(2)])
    )
    agrees(lambda x: (x**0, x**2, x**3, x**7), (3,), (np.int32(-2),), (1.7,), (np.float32(0.3),))
    agrees(lambda x: (x**-1, x**-2, pow(x, -3)), (3,), (1.7,))
    agrees(lambda x, y: x**y, (np.int64(2), -1))
    with pytest.raises(ValueError, match="make the base a float"):
        run(lambda x, y: x**y, 2, -1)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: -x,
        lambda x: +x,
        lambda x: ~x,
        lambda x: (not x, bool(x), abs(x), float(x)),
        lambda x: (np.float32(x), np.float64(x), np.bool_(x), np.abs(x), np.isnan(x)),
        lambda x: np.sqrt(x),
        lambda x: np.floor(x),
        lambda x: np.int16(x),
        lambda x: (math.atan(x), math.fabs(x), math.isfinite(x), math.hypot(x, 2, 3)),
        lambda x: (isinstance(x, bool | np.floating), isinstance(x, int | np.bool_ | None)),
        lambda x: (isinstance(x, int), isinstance(x, (float, np.integer)), x is None, x is True),
    ],
)
def test_functions_of_any_scalar(function):
    agrees_where_defined(function, [(x,) for x in SCALARS])


def test_conversions_to_int_are_checked():
    values = [(x,) for x in (0.5, 1.5, -2.5, -0.3, 7, np.float32(2.7), math.nan, math.inf)]
    agrees(lambda x: (int(x), round(x), math.floor(x), math.ceil(x)), *values)
    agrees(lambda x: np.uint8(x), (255,), (256,), (-1,), (np.int64(-1),))
    with pytest.raises(OverflowError):
        run(lambda x: int(x), 1e19)


def test_rounding_to_digits():
    values = [0.125, 2.675, 0.285, 1.005, -0.375, 1e300, 0.015, 0.025, np.float64(0.285), 7]
    agrees(lambda x: (round(x, 2), np.round(x, 1)), *[(x,) for x in values], rtol=0)


def test_division_by_zero():
    for function in (lambda x, y: x // y, lambda x, y: x % y):
        agrees(function, (1, 0), (True, False), (np.int64(1), 0), (np.float64(1), 0))
    agrees(lambda x, y: x / y, (1, 0), (np.int64(1), 0))
    assert run(lambda x, y: x / y, 1.0, 0.0) == math.inf
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        run(lambda x, y: x // y, np.int64(1), 0)


def test_comparisons_do_not_round():
    large = [2**53, 2**53 + 1, 2.0**53, 2**63 - 1, 2.0**63, -(2**63), -(2.0**63), math.nan, -1]
    pairs = itertools.product([*large, np.uint64(2**63), np.int64(2**53 + 1)], repeat=2)
    agrees(lambda x, y: (x < y, x <= y, x == y, x != y), *pairs)


def test_constants_beyond_64_bits():
    agrees(lambda x: (x * 10**20, x / 2**64, x < 10**30, (2**64 - 1) >> 60), (1.5,))
    agrees(lambda h: ((h * 0x9E3779B97F4A7C15) & (2**64 - 1), h == 2**63), (np.uint64(12345),))
    with pytest.raises(CompileError, match="does not fit in 64 bits"):
        translated(lambda x: x + 2**64, 1)


def test_min_max_and_sum():
    agrees(
        lambda x, y: (min(x, y), max(x, y), max((x, y, x))),
        (1, 2),
        (math.nan, 1.0),
        (1.0, math.nan),
    )
    arrays = [np.array([2.0, -1.0, 3.0]), np.array([200, 100], np.uint8), np.array([True, True])]
    agrees(lambda a: (min(a), max(a), sum(a), any(a), all(a)), *[(a,) for a in arrays])
    agrees(lambda a: min(a), (np.zeros(0),))
    agrees(lambda a: (math.prod(a), math.dist(a, (1, 2, 3))), (arrays[0],))


@pytest.mark.parametrize(
    "name",
    "sqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh"  # noqa: SIM905
    " asinh atanh degrees radians".split(),
)
def test_elementary_functions(name):
    for module in (math, np):
        function = getattr(module, name)
        agrees(lambda x: function(x), (0.3,), (np.float32(0.6),))  # noqa: B023


@pytest.mark.parametrize("function", [math.frexp, math.modf, math.ulp, np.sign, np.signbit])
def test_taking_floats_apart(function):
    agrees(lambda x: function(x), *[(x,) for x in FLOATS], rtol=0)


@pytest.mark.parametrize(
    "function",
    [
        *(math.nextafter, math.remainder, math.isclose, math.copysign, math.fmod, math.atan2),
        *(np.fmin, np.fmax, np.minimum, np.heaviside, np.logaddexp, np.logaddexp2, np.isclose),
    ],
)
def test_functions_of_two_floats(function):
    translation = translated(lambda x, y: function(x, y), 1.0, 1.0)
    for args in itertools.product(FLOATS, repeat=2):
        expected, raised = outcome(lambda: function(*args))  # noqa: B023
        got, _ = outcome(lambda: execute(translation, *args))  # noqa: B023
        exact = function in (math.nextafter, math.remainder)
        assert_same(got, math.nan if raised else expected, rtol=0 if exact else 1e-13)


def test_ldexp_rounds_once():
    calls = itertools.product([0.0, 0.75, -1.7e308, 3e-323], [0, -1, -1074, -1075, -2090, -(10**9)])
    agrees(lambda x, i: math.ldexp(x, i), *calls, (5e-324, 2000), rtol=0)


def test_fsum_is_exact():
    rng = np.random.default_rng(0)
    cases = [rng.standard_normal(12) * 10.0 ** rng.integers(-30, 30, 12) for _ in range(10)]
    cases += map(np.array, ([1e100, 1.0, -1e100], [1.0, 2.0**-53, 2.0**-200], [math.inf, 1.0], []))
    agrees(lambda a: (math.fsum(a), math.fsum(-x for x in a)), *[(a,) for a in cases], rtol=0)


def test_integer_functions():
    pairs = list(itertools.product([0, 1, 6, 15, -4], repeat=2))
    agrees(lambda m, n: (math.gcd(m, n), math.lcm(m, n, 4), np.gcd(m, n), np.lcm(m, n)), *pairs)
    agrees(lambda m, n: (math.comb(m, n), math.perm(m, n), math.factorial(m)), *pairs)
    agrees(lambda m, n: np.fmod(m, n), *pairs)
    agrees(lambda n: math.isqrt(n), (0,), (24,), (25,), (2**63 - 1,), (94906267**2 - 1,), (-1,))
    agrees(lambda n: math.comb(n, 33), (66,))
    with pytest.raises(OverflowError):
        run(lambda n: math.factorial(n), 21)


def test_other_numpy_scalar_functions():
    def several(x):
        limits = np.finfo(np.float32).eps, np.iinfo(np.int32).max, np.pi, float("inf")
        return np.clip(x, 0, 1), np.clip(x, None, 2), np.square(x), np.sinc(x), np.sign(x), limits

    agrees(several, (0.0,), (1e-6,), (np.float32(2.5),), (-3.2,))


def test_strict_float_pins_rounding():
    def roundings(**options):
        program = translated(lambda x: x * x + x, 1.0, **options).program
        return [op.attr for op in program.walk() if op.code is ops.ADD]

    assert roundings() == [ops.Rounding.LOOSE]
    assert roundings(strict_float=True) == [None]


def test_divisors_multiples_and_roots_at_the_ends_of_the_integers():
    least, most = np.int64(-(2**63)), np.uint64(2**64 - 1)
    agrees(lambda m, n: math.gcd(m, n), (-7, least), (6, least), (15, most))
    agrees(lambda m, n: math.lcm(m, n, 0), (2**62, 3), (1, least))
    agrees(lambda n: math.isqrt(n), (most,), (np.uint64(2**64 - 2**33),), (2**63 - 1,), (least,))
    pairs = [(least, 6), (least, 0), (most, 15), (np.int8(-128), 6), (np.int64(2**62 + 1), 7)]
    agrees(lambda m, n: (np.gcd(m, n), np.lcm(m, n)), *pairs)
