"""An element that is read under a mask and then overwritten keeps the value that was read."""

import numpy as np
import pytest

import retrograd as rg
from retrograd.backends.cpu.moved_loads import may_have_moved_a_load


def drained(a, b):
    total = 0.0
    for i in range(len(a)):
        old = a[i]
        a[i] = 0.0
        total += old
    return total


def taken(a, b):
    for i in range(len(a)):
        found = -1.0
        if b[i] > 0:
            found = a[i]
            a[i] = 0.0
        b[i] = found
    return b


@pytest.mark.optimised
@pytest.mark.parametrize("f", [drained, taken])
def test_a_load_stays_before_the_store(f):
    a, b = np.arange(1.0, 100), np.sin(np.arange(99.0))
    np.testing.assert_array_equal(rg.jit(f, strict_float=True)(a.copy(), b.copy()), f(a, b))


LOAD = "  %x = call <4 x double> @llvm.masked.load.v4f64.p0(ptr %p, <4 x i1> %m, <4 x double> {}"
REMADE, ORIGINAL = LOAD.format("zeroinitializer)"), LOAD.format("poison), !tbaa !3")
STORE, BACK = "  store double 0.0, ptr %p", "  br i1 %c, label %end, label %body"


@pytest.mark.parametrize(
    ("lines", "is_suspect"),
    [
        ([STORE, REMADE, BACK], True),
        ([REMADE, "  br label %body2"], True),
        ([REMADE, STORE, BACK], False),
        ([STORE, ORIGINAL, BACK], False),
    ],
)
def test_a_remade_load_is_trusted_only_before_every_write_of_its_loop(lines, is_suspect):
    assert may_have_moved_a_load("\n".join(["body:", *lines])) == is_suspect
