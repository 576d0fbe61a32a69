"""A function of Numba's means what Numba computes."""

import ctypes
import itertools
import math
import operator

import numba as nb
import numpy as np
import pytest
from differential import run
from numba.core.registry import cpu_target
from numba.experimental import jitclass
from numba.extending import get_cython_function_address, overload, register_jitable

import retrograd as rg

OPERATORS = operator.add, operator.mul, operator.truediv, operator.floordiv


@nb.njit
def arithmetic(x, y):
    return x + y, x * y, x / y, x // y


def test_scalars_are_promoted_as_numba_types_them():
    context = cpu_target.typing_context
    context.refresh()
    for codes in itertools.product("?BhiIlLfd", repeat=2):
        x, y = (np.dtype(code).type(100) for code in codes)
        types = nb.typeof(x), nb.typeof(y)
        wanted = [context.resolve_function_type(op, types, {}).return_type for op in OPERATORS]
        assert [nb.typeof(each) for each in run(arithmetic, x, y)] == wanted, types


@nb.njit("i8(f8)")
def cell(x):
    return x / 0.25


@nb.njit(locals={"k": nb.int32})
def declared(x):
    k = 3 * x
    return (x - 0.25 * cell(x)) * k + nb.float32(x) + np.zeros(1, nb.float64)[0]


@nb.vectorize(["f8(f8, f8)"])
def blend(x, y):
    return math.exp(x) * y


@nb.guvectorize(["void(f8[:], f8, f8[:])"], "(n),()->(n)")
def running(x, weight, out):
    out[0] = x[0]
    for k in range(1, len(x)):
        out[k] = weight * out[k - 1] + x[k]


def doubled(x):
    raise NotImplementedError


@overload(doubled)
def _(x):
    return (lambda x: 2 * x.sum()) if isinstance(x, nb.types.Array) else (lambda x: 2 * x)


@register_jitable
def of_bytes(a):
    return a[0] + a[1]


@jitclass([("total", nb.float64), ("count", nb.int32)])
class Mean:
    def __init__(self):
        self.total, self.count = 0, 0

    def add(self, x):
        self.total += x
        self.count += 1.5

    @property
    def value(self):
        return self.total / self.count


@nb.njit
def dialect(x):
    mean, items, table = Mean(), nb.typed.List(), nb.typed.Dict.empty(nb.int64, nb.float64)
    for k in range(3):
        items.append(doubled(x * k))
        table[k] = doubled(blend(np.arange(3), x))
        mean.add(items[k] * table[k])
    return mean.value + of_bytes(np.full(2, 200, np.uint8)) * x + declared(x)


def smoothed(x):
    return np.sum(running(np.arange(6).reshape(2, 3), x) ** 2)


@pytest.mark.parametrize("f", [dialect, smoothed])
@pytest.mark.heavy
def test_the_dialect(f):
    value, slope = rg.value_and_grad(rg.jit(f))(0.9)
    assert value == pytest.approx(f(0.9), rel=1e-12)
    assert slope == pytest.approx((f(0.90001) - f(0.89999)) / 2e-5, rel=1e-5)


@pytest.mark.heavy
def test_typed_lists_and_instances_are_passed_in():
    mean = Mean()
    mean.add(4.0)
    assert run(lambda items, m: items[1] * m.value, nb.typed.List([1.0, 2.0]), mean) == 8.0


def weighted(values):
    raise NotImplementedError


@overload(weighted)
def _(values):
    source = "lambda values: " + " + ".join(f"{k} * values[{k}]" for k in range(len(values)))
    return eval(source)


@nb.stencil(cval=0.5)
def slope_of(a, step):
    return (a[0, 1] - a[-1, 0]) / step


ADDRESS = get_cython_function_address("scipy.special.cython_special", "ndtri")
ndtri = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)(ADDRESS)


@nb.njit
def extensions(x):
    grid = np.sin(x * np.arange(12.0)).reshape(3, 4)
    return weighted((x, x, x * x)) + ndtri(x) + np.sum(slope_of(grid, x) * grid)


@pytest.mark.heavy(keep=0)
def test_generated_overloads_stencils_and_scipys_c_functions():
    test_the_dialect(extensions)
