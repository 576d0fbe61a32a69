"""An access that leaves its loop changes nothing that the loop does."""

import numpy as np
import pytest

import retrograd as rg


def test_one_bad_index_does_not_spoil_the_loads_before_it():
    def f(out, a, i, k):
        for j in range(len(out)):
            out[j] = a[i]
            out[j] += a[k]

    out = np.zeros(6)
    with pytest.raises(IndexError):
        rg.jit(f)(out, np.arange(6.0), 3, 9)
    assert out.tolist() == [3, 0, 0, 0, 0, 0]
