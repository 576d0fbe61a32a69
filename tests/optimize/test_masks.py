"""Assignment through a mask means what NumPy's does, and seldom makes an index array."""

import pytest
from checks import wiggle
from snippets import check_derivatives, check_machine_code, check_meaning, lines

import retrograd as rg
from retrograd.runtime.memory import measure_peak

PROGRAMS = lines(
    """
t = A + 1; t[t > 1.5] = t[t > 1.5] ** 2; t
t = x * 1; k = y > 2; t[k] = np.log(y[k] - 2) * t[k] + s; t
t = x * 1; t[m] += y[m]; t
t = x * 1; t[m] = y[~m] * 2; t
t = x * 1; t[m] = t[::-1][m]; t
t = S * 1; k = S > 0; t[k] = t.T[k] + t[k]; t
t = x * 1; t[m] = y[m] * z[:3]; t
t = x * 1; t[m] = y[y == y[0]] + 1; t
T[T > 0] * 2
"""
)
FAULTS = lines(
    """
t = x * 1; t[m] = y[y > 0]; t
t = z * 1; t[m] = y[m]; t
t = x * 1; t[m] = z[m]; t
t = i * 1; t[i != 0] = 6 // i[i != 0]; t
t = none * 1; t[t > 0] = t[t > 0] * 2; t
"""
)


@pytest.mark.parametrize("source", PROGRAMS + FAULTS)
def test_meaning(tmp_path, source):
    check_meaning(tmp_path, source)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("source", PROGRAMS)
def test_compiled(tmp_path, source):
    check_machine_code(tmp_path, source)
    check_derivatives(tmp_path, source)


def test_no_index_array_is_made():
    def square_the_large(a):
        a[a > 0] = a[a > 0] ** 2

    a, compiled = wiggle(100_000), rg.jit(square_the_large)
    compiled(a)
    with measure_peak() as peak:
        compiled(a)
    assert peak.bytes < 3 * a.size  # a byte for each mask
