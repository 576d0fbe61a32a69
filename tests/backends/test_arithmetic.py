import itertools

import numpy as np
import pytest
from machine_code import compiled

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Value, const
from retrograd.ir.types import BOOL, F32, F64, I64, Array, Scalar

INTEGERS = [Scalar(kind, bits) for kind in "iu" for bits in (8, 16, 32, 64)]
TYPES = [F64, F32, BOOL, *INTEGERS]
NEVER_COMPILED = {ops.SCALE, ops.ABSORB, ops.STOP_GRADIENT}
EXACT = "add sub mul div neg abs floordiv mod fmod min max floor ceil trunc rint copysign sqrt"


def samples(type):
    if type.kind == "b":
        return np.array([False, True])
    if type.kind == "f":
        info = np.finfo(type.dtype)
        sizes = [0, info.smallest_subnormal, 0.1, 0.5, 1, 2.5, 3, 7.3, 1e6, info.max, np.inf]
        return np.array([*sizes, *(-float(x) for x in sizes), np.nan], type.dtype)
    info = np.iinfo(type.dtype)
    edges = [info.min, info.min + 1, -7, -2, -1, 0, 1, 2, 3, 7, type.bits - 1, type.bits, info.max]
    return np.array([x for x in edges if x >= info.min], type.dtype)


def arity(code, type):
    for count in (1, 2, 3):
        try:
            code.infer((Value(type),) * count, None)
        except TypeError:
            continue
        return count
    return 0


def mapped(type, emitters):
    """Compiles loops that apply each emitter to three arrays of `type`."""

    def body(b, *arrays):
        count, outputs = b.dim(arrays[0], 0), []
        for emit in emitters:
            out = b.alloc(emit(b, *(b.load(array, [0]) for array in arrays)).type, [count])

            def trip(i, emit=emit, out=out):
                b.store(out, emit(b, *(b.load(array, [i]) for array in arrays)), [i])

            b.for_loop(count, (), trip)
            outputs.append(out)
        return outputs

    return compiled([Array(type, (None,))] * 3, body)


def operands(type):
    """Every pair of samples, and a third operand."""
    x, y = map(np.array, zip(*itertools.product(samples(type), repeat=2)))
    shape = (-1, type.lanes) if type.lanes > 1 else (-1,)
    return [np.tile(each, type.lanes).reshape(shape) for each in (x, y, np.roll(y, 3))]


def evaluate(code, type, arrays):
    op = Op(code, (), ())
    with np.errstate(all="ignore"):
        if code is ops.POW:  # NumPy takes a scalar exponent of 0.5 for sqrt; Python and C do not
            return code.evaluate(op, *arrays)
        values = [code.evaluate(op, *xs) for xs in zip(*(array.ravel() for array in arrays))]
        return np.array([type.type(value) for value in values]).reshape(arrays[0].shape)


@pytest.mark.heavy(keep=11)
@pytest.mark.parametrize(
    "type", [*TYPES, F64.with_lanes(3), F32.with_lanes(8), Scalar("i", 32, 5)], ids=str
)
def test_every_op_agrees_with_its_evaluation(type):
    candidates = [c for c in ops.BY_NAME.values() if c.elementwise and c is not ops.CONVERT]
    candidates = [c for c in candidates if "." not in c.name]  # SciPy's are in tests/library
    codes = {c: arity(c, type) for c in candidates if c not in NEVER_COMPILED and arity(c, type)}
    emitters = [lambda b, *xs, c=c, n=n: b.emit(c, *xs[:n]) for c, n in codes.items()]
    arrays = operands(type)
    for (code, count), actual in zip(codes.items(), mapped(type, emitters)(*arrays)):
        expected = evaluate(code, actual.dtype, arrays[:count])
        if actual.dtype.kind != "f" or code.name in EXACT.split():
            np.testing.assert_array_equal(actual, expected, code.name)
            numbers = expected == expected
            assert (np.signbit(actual) == np.signbit(expected))[numbers].all(), code.name
        else:
            info = np.finfo(type.dtype)
            if code in (ops.GAMMA, ops.FMA):  # their evaluations are loose about overflow
                actual, expected = (each[np.isfinite(expected)] for each in (actual, expected))
            tolerance = {"rtol": 8 * info.eps, "atol": info.smallest_subnormal}
            if code is ops.LGAMMA:  # near its zeros, CPython's is accurate only absolutely
                tolerance["atol"] = 8 * info.eps
            np.testing.assert_allclose(actual, expected, err_msg=code.name, **tolerance)


@pytest.mark.parametrize("type", [I64, Scalar("i", 8), Scalar("u", 32)], ids=str)
def test_division_by_constants_floors(type):
    divisors = [2, 3, 8, 10, 127, 0] + [-1, -4, -5] * (type.kind == "i")
    cases = list(itertools.product([ops.FLOORDIV, ops.MOD], divisors))
    emitters = [lambda b, x, *_, c=c, d=d: b.emit(c, x, const(d, type)) for c, d in cases]
    x = samples(type)
    for (code, divisor), actual in zip(cases, mapped(type, emitters)(x, x, x)):
        np.testing.assert_array_equal(
            actual, evaluate(code, x.dtype, [x, np.full_like(x, divisor)])
        )


@pytest.mark.parametrize("source", [F64, F32, BOOL, I64, Scalar("i", 8), Scalar("u", 64)], ids=str)
def test_conversions_are_astype(source):
    emitters = [lambda b, x, *_, to=to: b.emit(ops.CONVERT, x, attr=to) for to in TYPES]
    x = samples(source)
    for target, actual in zip(TYPES, mapped(source, emitters)(x, x, x)):
        defined = np.ones(len(x), bool)
        if source.kind == "f" and target.kind in "iu":
            info = np.iinfo(target.dtype)
            defined = (x >= info.min) & (x <= info.max)
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(actual[defined], x[defined].astype(target.dtype))


def test_one_lane_is_repeated_to_match_the_others():
    def body(b, x, wide):
        spread = b.emit(ops.CONVERT, x, attr=F32.with_lanes(3))
        return b.mul(x, wide), b.emit(ops.SELECT, b.emit(ops.LT, wide, x), x, 0.5), spread

    results = compiled([F64, F64.with_lanes(3)], body)(2.0, np.array([1.0, 2.0, 3.0]))
    np.testing.assert_equal(results, ([2, 4, 6], [2, 0.5, 0.5], [2, 2, 2]))


def test_a_product_and_a_sum_do_not_fuse():
    x = 1 + 2.0**-30
    run = compiled([F64, F64], lambda b, x, y: [b.add(b.mul(x, x), y)])
    assert run(x, -(x * x)) == (0.0,)
