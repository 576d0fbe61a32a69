"""Subscripts, views, slice assignment and new arrays."""

import itertools

import numpy as np
import pytest
from differential import agrees, run, translated

from retrograd.ir import ops

X = np.arange(5.0)
CUBE = np.arange(24.0).reshape(2, 3, 4)
BOUNDS = [None, -7, -5, -2, 0, 1, 5, 9]


def test_indices_wrap_and_are_checked():
    agrees(
        lambda a, i, j: (a[i, j, -1], a[i][j], a[:, j]),
        *[(CUBE, i, j) for i in (-3, -2, 1) for j in (-1, 3)],
    )
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 1 with size 3"):
        run(lambda a, j: a[0, j], CUBE, 3)


def test_checks_can_be_turned_off():
    program = translated(lambda a, i: a[i], X, 1, check_bounds=False).program
    assert not any(op.code is ops.CHECK_INDEX for op in program.walk())
    assert run(lambda a, i: a[i], X, -1, check_bounds=False) == 4.0


def test_variable_slices_clamp():
    calls = itertools.product([X, X[:0]], BOUNDS, BOUNDS, [None, -3, -1, 0, 2])
    agrees(lambda a, start, stop, step: a[start:stop:step], *calls)


def test_constant_slices_clamp():
    for window in itertools.starmap(slice, itertools.product(BOUNDS, BOUNDS, [None, -2, 3])):
        agrees(lambda a: a[window], (X,), (X[:1],))  # noqa: B023


def test_views_share_memory():
    def views(a):
        a.T[3, 0, 1] = -1.0
        a[..., None, 1:][0, 1, 0, ::-1][0] = -2.0
        corner = a[1, 1:, 2:]
        corner[0].fill(7)
        return corner.shape, corner.size, corner.ndim, a[None].shape, corner.copy(), a[..., 0]

    agrees(views, (CUBE,), (np.asfortranarray(CUBE),))


def test_slice_assignment_copies_its_source_first():
    def shuffle(x, square):
        x[1:] = x[:-1]
        x[::-1] = x
        square[:] = square.T
        square[0], square[1] = square[1], square[0]
        square[2] = (1, 2.5, True)

    agrees(shuffle, (X, np.arange(9.0).reshape(3, 3)))


def test_slice_assignment_broadcasts():
    def assign(target, source):
        target[...] = source

    shapes = [(), (1,), (5,), (6,), (2, 1), (1, 5), (2, 5), (3, 5), (1, 2, 5), (2, 2, 5)]
    sources = [np.arange(np.prod(shape)).reshape(shape) + 0.5 for shape in shapes]
    agrees(assign, *itertools.product([np.zeros((2, 5)), np.zeros(5, int)], sources))
    with pytest.raises(ValueError, match=r"from shape \(6,\) into shape \(2,5\)"):
        run(assign, np.zeros((2, 5)), np.zeros(6))


def test_stores_cast_as_numpy_does():
    def store(a, value):
        a[0] = value

    values = [True, 300, -1, 2.9, -2.9, np.nan, np.inf, np.int64(300), np.float32(7.5)]
    arrays = [np.zeros(1, dtype) for dtype in (bool, np.int8, np.uint8, np.int64, np.float32)]
    agrees(store, *itertools.product(arrays, values))


def test_new_arrays():
    def make(a, n):
        scratch = np.empty_like(a, dtype=a.dtype)
        scratch[:] = 1
        return (
            (np.zeros(n), np.ones((n, 2), np.int32), np.full([2, n], 7), np.zeros((), "float32")),
            (scratch, np.ones_like(a, bool), np.full_like(a, 2.5), np.zeros_like(a, shape=n)),
            (np.array([[1, n], [2.5, 0]]), np.array((a, a)), np.asarray(a, float), np.copy(a)),
        )

    agrees(make, (X, 3), (np.ones((2, 2), np.int16), 0), (X, -1))


def test_tuples():
    def use(i, x):
        first, *rest = t = (1.5, 2.5, x)
        (a, b), c = ((X, X[::-1]), t[::-1] + t[:1] * 2)
        return t[i], (a, b)[i % 2][0], first, rest, c, len(t), t < (1.5, x), t == (1.5, 2.5, 3.0)

    agrees(use, *[(i, x) for i in range(-4, 4) for x in (0.0, 3.0)])


def test_unpacking_an_array_checks_its_length():
    def unpack(a):
        x, y = a
        return x - y

    agrees(unpack, (X[:2],), (X[:3],), (X[:1],))
