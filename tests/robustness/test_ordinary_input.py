"""However the numbers arrive, every transform gives the ordinary result."""

import functools
import itertools
import math
import pickle
import sys

import numpy as np
import pytest
from checks import wiggle
from differential import assert_same, load
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import retrograd as rg

SHAPE = 5, 6
WEIGHTS = 1.0 + np.arange(30).reshape(SHAPE)


class Labelled(np.ndarray):
    def __array_finalize__(self, source):
        self.label = getattr(source, "label", "")


def read_only(array):
    array.flags.writeable = False
    return array


WRITABLE = {
    "reversed": lambda _: np.zeros(SHAPE)[::-1, ::-1],
    "strided": lambda _: np.zeros((10, 18))[::2, 1::3],
    "interleaved rows": lambda _: as_strided(np.zeros(60), SHAPE, (48, 40)),
    "Fortran": lambda _: np.zeros(SHAPE, order="F"),
    "unaligned": lambda _: np.zeros(241, np.uint8)[1:].view(float).reshape(SHAPE),
    "a field": lambda _: np.zeros(SHAPE, "u1,f8")["f1"],
    "byte-swapped": lambda _: np.zeros(SHAPE, np.dtype(float).newbyteorder()),
    "mapped": lambda folder: np.memmap(folder / "a file", float, "w+", shape=SHAPE),
    "unpickled": lambda _: pickle.loads(pickle.dumps(np.zeros(SHAPE))),
    "a subclass": lambda _: np.zeros(SHAPE).view(Labelled),
}
READ_ONLY = {
    "flagged": lambda: read_only(wiggle(SHAPE)),
    "bytes": lambda: np.frombuffer(wiggle(SHAPE).tobytes()).reshape(SHAPE),
    "broadcast rows": lambda: np.broadcast_to(wiggle(6), SHAPE),
    "broadcast columns": lambda: np.broadcast_to(wiggle((5, 1)), SHAPE),
    "broadcast and byte-swapped": lambda: np.broadcast_to(wiggle(6).astype(">f8"), SHAPE),
    "windows": lambda: sliding_window_view(wiggle(10), 6),
    "lists": lambda: wiggle(SHAPE).tolist(),
    "no rows": lambda: np.zeros((0, 6)),
    "no columns": lambda: np.zeros((5, 0)),
}


def weighed(a):
    total = 0.0
    for i in range(len(a)):
        for j in range(len(a[i])):
            total += (1 + 6 * i + j) * a[i][j] ** 2
    return total


def squared_in_place(a):
    for i in range(len(a)):
        for j in range(len(a[i])):
            a[i][j] *= a[i][j]
    return weighed(a)


def check_transforms(f, make, value, gradient, after):
    direction = wiggle(gradient.shape, 1.0)
    for run, expected in (
        (rg.jit(f), value),
        (rg.grad(f), gradient),
        (lambda a: rg.vjp(f, a)[1](2.0)[0], 2 * gradient),
        (lambda a: rg.jvp(f, (a,), (direction,))[1], np.vdot(gradient, direction)),
    ):
        for _ in range(3):  # the third call may take a shortcut
            np.testing.assert_allclose(run(array := make()), expected, rtol=1e-12, strict=True)
            np.testing.assert_array_equal(array, after)


@pytest.mark.parametrize("name", WRITABLE)
def test_an_array_that_is_written(name, tmp_path):
    x = wiggle(SHAPE)

    def make():
        array = WRITABLE[name](tmp_path)
        array[:] = x
        return array

    check_transforms(squared_in_place, make, np.sum(WEIGHTS * x**4), 4 * WEIGHTS * x**3, x * x)


@pytest.mark.parametrize("name", READ_ONLY)
def test_an_array_that_is_only_read(name):
    x = np.array(READ_ONLY[name](), float)
    weights = WEIGHTS[: x.shape[0], : x.shape[1]]
    check_transforms(weighed, READ_ONLY[name], np.sum(weights * x**2), 2 * weights * x, x)


@pytest.mark.parametrize("dtype", ["<f8", ">f8"])
def test_an_array_with_no_axes(dtype):
    def cube(x):
        x[()] = x * x * x
        return x + 0.0

    check_transforms(cube, lambda: np.array(2.0, dtype), np.float64(8), np.array(12.0), 8.0)


def test_numpy_scalars_keep_their_types():
    def scaled(x, n, flag):
        return x * x * n if flag else x

    args = np.float32(1.5), np.uint8(3), np.True_
    assert_same(rg.value_and_grad(scaled)(*args), (scaled(*args), np.float32(9)))
    assert_same(rg.jvp(scaled, args, (np.float32(2), None, None))[1], np.float32(18))


@pytest.mark.parametrize("cls", [float, np.float64, np.float32, np.int16])
def test_a_long_list_holds_its_own_sort_of_number(cls):
    def turn(items, scale):
        items[0], items[-1] = items[-1], items[0]
        return items[0] * scale, items[:2]

    ours, theirs = ([cls(k) for k in range(20_000)] for _ in range(2))
    assert_same(rg.jit(turn)(ours, np.float32(0.1)), turn(theirs, np.float32(0.1)))
    assert repr(ours) == repr(theirs)


def test_nan_infinity_and_negative_zero_come_back():
    def negate(x):
        for i in range(len(x)):
            x[i] = -x[i]
        return x[0] * x[2]

    for container in (list, np.array):
        x = container([math.inf, 0.0, math.nan])
        value, gradient = rg.value_and_grad(negate)(x)
        assert repr(x) == repr(container([-math.inf, -0.0, math.nan]))
        np.testing.assert_array_equal([value, *gradient], [math.nan, math.nan, 0, math.inf])


def test_slices_with_the_farthest_bounds():
    def cuts(x, a, b, step):
        open_ended = x[a:], x[:b], x[a::step], x[a::2], x[a::-2], x[:b:2], x[:b:-1]
        return x[a:b], x[a:b:step], x[a:b:-2], x[a:-9], x[sys.maxsize : -9], *open_ended

    compiled, far = rg.jit(cuts), (-(2**63), -sys.maxsize, -(2**62), -1, 2, 2**62, sys.maxsize)
    for x in (np.arange(4.0), np.zeros(0)):
        for args in itertools.product(far, repeat=3):
            assert [*map(list, compiled(x, *args))] == [*map(list, cuts(x, *args))]


def test_counting_without_end():
    def first_square_above(start, level):
        for k in range(start, sys.maxsize):
            if k * k > level:
                return k
        return -1

    assert rg.jit(first_square_above)(0, 50) == 8
    with pytest.raises(OverflowError, match="ends of a range"):
        rg.jit(first_square_above)(-3, 50)


def test_built_in_functions_can_be_transformed():
    assert rg.grad(math.log)(4.0) == 0.25
    assert rg.grad(rg.grad(np.exp))(0.0) == 1.0
    assert rg.grad(max, 1)(1.0, 2.0) == 1.0
    assert rg.grad(np.sum)(np.zeros(2)).tolist() == [1, 1]


def doubled(f):
    @functools.wraps(f)
    def wrapper(*args, **keywords):
        return 2 * f(*args, **{"shift": 5.0, **keywords})

    return wrapper


class Model:
    __gain = 3.0

    @doubled
    def predict(self, x, y=2.0, *, shift=0.0):
        def __square(__value):
            return __value * __value

        return self.__gain * __square(x + shift) * y


__gain, _Hidden__gain = 1.0, 2.0


class Hidden:
    def scale(self, x):
        return __gain * x


def test_decorators_and_methods():
    model = Model()
    plain = doubled(lambda x, y=2.0, *, shift=0.0: 3 * (x + shift) ** 2 * y)
    for f in (plain, model.predict, functools.partial(Model.predict, model)):
        assert rg.value_and_grad(f)(1.0) == (f(1.0), 144)
        assert rg.grad(f, (0, "y"))(1.0, shift=0.0, y=4.0) == (48, 6)
        assert rg.grad(f, (0, "y"))(1.0, y=4.0, shift=1.0) == (96, 24)
        assert rg.grad(rg.grad(f))(1.0, y=4.0) == 48
        with pytest.raises(ValueError, match="'y' has no position"):
            rg.grad(f)(y=4.0, x=1.0)
        with pytest.raises(rg.CompileError, match="argnums"):
            rg.grad(rg.grad(f), "x")(y=4.0, x=1.0)
    assert rg.jit(Hidden().scale)(1.0) == Hidden().scale(1.0) == 2


def test_any_import_spelling(tmp_path, monkeypatch):
    (package := tmp_path / "a folder" / "spelt").mkdir(parents=True)
    (package / "parts.py").write_text("def half(x):\n    return x / 2\n")
    (package / "unloaded.py").write_text("def third(x):\n    return x / 3\n")
    source = """
import numpy, numpy.linalg, numpy.linalg as la, retrograd, retrograd as other
from math import *
from numpy import linalg, sum as add_up
from retrograd import prange as parallel

from .parts import half

def f(x):
    from . import unloaded
    import numpy.linalg
    for i in parallel(1):
        for j in other.prange(1):
            x[i + j] = sqrt(x[0] * pi) + half(x[1]) + parts.half(x[1]) + unloaded.third(x[1])
    return add_up(x) + la.norm(x) + linalg.norm(x) + numpy.linalg.norm(x)
"""
    (package / "__init__.py").write_text(source)
    monkeypatch.syspath_prepend(package.parent)
    try:
        f = __import__("spelt").f
        assert rg.jit(f)(np.ones(2)) == pytest.approx(f(np.ones(2)), rel=1e-14)
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "spelt"]:
            del sys.modules[name]


@pytest.mark.parametrize(
    ("encoding", "heading", "newline"),
    [("utf-8-sig", "", "\r\n"), ("latin-1", "# coding: latin-1", "\n"), ("utf-8", "\f", "\r")],
)
def test_any_encoding_and_line_ending(encoding, heading, newline, tmp_path):
    lines = [heading, "class É:", "\t@staticmethod", "\tdef carré(µ):", "\t\tassert µ, 'é'"]
    source = newline.join([*lines, "\t\treturn µ * µ"])
    f = load(tmp_path / "è 'quoted' {0}.py", source, encoding).É.carré
    assert rg.grad(f)(3.0) == 6.0
    with pytest.raises(AssertionError, match=r"quoted' \{0\}.py\", line \d\n    assert µ, 'é'"):
        rg.grad(f)(0.0)
