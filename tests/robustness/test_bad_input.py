"""Every transform refuses bad input clearly, and before it has changed anything."""

import numpy as np
import pytest
from differential import load
from numpy.lib.stride_tricks import as_strided

import retrograd as rg

TRANSFORMS = {
    "jit": lambda f, *args: rg.jit(f)(*args),
    "grad": lambda f, *args: rg.grad(f)(*args),
    "vjp": lambda f, *args: rg.vjp(f, *args, argnums=0),
    "jvp": lambda f, *args: rg.jvp(f, args, (1.0, *[None] * (len(args) - 1))),
}


class Metres(np.ndarray):
    def __array_ufunc__(self, *args, **keywords):
        raise TypeError("the units differ")


def copy_corner(scale, log, a, b):
    log[0] = 1.0
    a[0][0] = 5.0
    return scale * b[0][0]


def grid(dtype=float):
    return np.ones((6, 6), dtype)


def and_itself_swapped():
    return (a := grid()), a.view(a.dtype.newbyteorder())


def sharing_a_row():
    return (rows := grid().tolist()), rows[:1]


REFUSED = {
    "masked": (lambda: (grid(), np.ma.array(grid())), TypeError, "MaskedArray is not supported"),
    "with units": (lambda: (grid(), grid().view(Metres)), TypeError, "Metres is not supported"),
    "object": (lambda: (grid(), grid(object)), TypeError, "dtype object is not supported"),
    "a huge int": (lambda: (grid(), [[2**63, -1]]), OverflowError, "does not fit in 64 bits"),
    "read-only": (lambda: (np.broadcast_to(1.0, (6, 6)), grid()), ValueError, "'a' is read-only"),
    "windows": (
        lambda: (as_strided(np.ones(11), (6, 6), (8, 8)), grid()),
        ValueError,
        "elements of 'a' overlap",
    ),
    "one swapped element": (
        lambda: (as_strided(np.ones(1, ">f8"), (6, 6), (0, 0)), grid()),
        ValueError,
        "elements of 'a' overlap",
    ),
    "a swapped view": (and_itself_swapped, ValueError, "'a', which overlaps 'b'"),
    "a swapped target": (lambda: and_itself_swapped()[::-1], ValueError, "'a', which overlaps 'b'"),
    "a shared row": (sharing_a_row, ValueError, "'a', which overlaps 'b'"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_refusal_leaves_the_arguments_untouched(name):
    make, exception, message = REFUSED[name]
    for transform in TRANSFORMS.values():
        log, args = np.zeros(1), make()
        with pytest.raises(exception, match=message):
            transform(copy_corner, 1.0, log, *args)
        assert not log.any()
        np.testing.assert_array_equal(args[0], make()[0])


def test_what_cannot_be_differentiated_is_refused_before_the_call():
    log = np.zeros(1)
    for name in ("grad", "vjp", "jvp"):
        with pytest.raises(TypeError, match="cannot differentiate by 'scale', which is an int"):
            TRANSFORMS[name](copy_corner, 1, log, grid(), grid())
    with pytest.raises(TypeError, match="needs a scalar float result"):
        rg.grad(copy_corner)(np.ones(2), log, grid(), grid())
    with pytest.raises(TypeError, match="MaskedArray is not supported"):
        rg.jvp(copy_corner, (1.0, log, grid(), grid()), (None, None, None, np.ma.array(grid())))
    assert not log.any()


def test_an_array_is_refused_exactly_when_its_elements_overlap():
    def number(a):
        for i in range(a.shape[0]):
            for j in range(a.shape[1]):
                a[i, j] = 10 * i + j

    compiled, memory = rg.jit(number), np.zeros(200)
    for _ in range(3):  # so that there is a shortcut to get past
        compiled(np.zeros((10, 12))[::2, ::2])
    for down in range(-13, 14):
        for across in (-5, -1, 0, 2, 3):
            a = as_strided(memory[100:], (5, 6), (8 * down, 8 * across))
            if len({i * down + j * across for i, j in np.ndindex(5, 6)}) < 30:
                with pytest.raises(ValueError, match="elements of 'a' overlap"):
                    compiled(a)
            else:
                compiled(a)
                assert a.tolist() == [[10 * i + j for j in range(6)] for i in range(5)]


@pytest.mark.parametrize(
    ("statement", "always_works"),
    [
        ("m[1:][m[:-1]] = True", False),
        ("m[1:][m[:-1],] = False", False),
        ("m[m[::-1]] = ~m[m[::-1]]", False),
        ("m[:-1][m[1:]] = False", True),
        ("m[::2][m[1::2]] = ~m[::2][m[1::2]]", True),
        ("m[same] = False", True),
    ],
)
def test_a_mask_that_overlaps_its_target_matches_numpy_or_is_refused(
    statement, always_works, tmp_path
):
    f = load(tmp_path / "masks.py", f"def f(m, same):\n    {statement}\n").f
    compiled, refusals = rg.jit(f), 0
    for pattern in range(256):
        ours, theirs = (np.unpackbits(np.uint8([pattern])).astype(bool) for _ in range(2))
        try:
            compiled(ours, ours)
        except ValueError as error:
            assert "mask.copy()" in str(error) and "line 2" in str(error)
            refusals += 1
        else:
            f(theirs, theirs)
            assert ours.tolist() == theirs.tolist()
    assert refusals == 0 if always_works else 0 < refusals < 256


def test_a_list_of_numpy_scalars_rounds_nothing():
    def put(items):
        items[0] = 0.1

    with pytest.raises(rg.CompileError, match="cannot be stored in a 1-d float32 list"):
        rg.jit(put)([np.float32(1)])


def test_a_subclass_with_its_own_arithmetic_is_not_taken_for_its_base():
    class Angle(float):
        def __mul__(self, other):
            return float(self) * other % 360

    class Ring(list):
        def __getitem__(self, position):
            return list.__getitem__(self, position % len(self))

    angle = Angle(200)
    for f, arg in ((lambda a: a * 2, angle), (lambda k: angle * k, 2), (lambda r: r[0], Ring([1]))):
        with pytest.raises(rg.CompileError, match=r"Angle|Ring"):
            rg.jit(f)(arg)


def test_bad_options():
    with pytest.raises(TypeError, match="check_bounds must be True or False"):
        rg.jit(grid, check_bounds="no")
    for size in ("1.2.3MB", "1e999"):
        with pytest.raises(ValueError, match="is not a size"):
            rg.jit(grid, memory=size)
