"""Fused array statements mean what NumPy's do, and the arrays between them are gone."""

import numpy as np
import pytest
from checks import Case, agree, check_gradient, check_jvp, wiggle
from snippets import check_derivatives, check_machine_code, lines

import retrograd as rg
from retrograd.runtime.memory import measure_peak

PROGRAMS = lines(
    """
t = x * y; u = t + x; u * t
t = A + B; u = np.sum(t, axis=0); v = np.sum(t * u, axis=1); v / 100
t = T * 2; u = np.sum(t, axis=0); v = t / (3 + u * u); np.sum(v, axis=0)
t = x * y; u = t[1:] - t[:-1]; u * y[1:]
t = x * y; u = t[::-1] * t; u + t
t = x + one; u = t * y; u - one
t = A * row; u = t + B; u * row
t = x * 1; t[1:] += t[:-1] * y[1:]; u = t * t; t[:] = u + x; t * u
t = x * y; total = np.sum(t); u = t / total; u * t
t = S * 2; u = t.T + t; u * S
t = x[i] * y; u = t * t; u[i] + t
t = P * 2; u = t[:, :, None] * t[:, None, :]; np.sum(u * u, axis=(1, 2))
t = F * A; u = t + F; u * t
t = none * 2; u = t + none; np.sum(u) + x
t = x * 2; u = t * y; t += u; u * t
    """
)


@pytest.mark.heavy(keep=8)
@pytest.mark.parametrize("source", PROGRAMS)
def test_values(tmp_path, source):
    check_machine_code(tmp_path, source)


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("source", PROGRAMS)
def test_derivatives(tmp_path, source):
    check_derivatives(tmp_path, source)


def pipeline(x, y):
    t = x * y
    u = np.sin(t) + x
    v = u * t - y
    return np.sum(v * v)


def test_temporaries_take_no_memory():
    x, y, gradient = wiggle(50_000), wiggle(50_000, 1.0), rg.grad(pipeline)
    gradient(x, y)
    with measure_peak() as peak:
        gradient(x, y)
    assert peak.bytes < 1.5 * x.nbytes


@pytest.mark.parametrize("sizes", [(1, 7), (7, 1), (1, 1)])
def test_operands_that_broadcast_at_run_time(sizes):
    case = Case(pipeline, lambda: (wiggle(sizes[0]), wiggle(sizes[1], 1.0)), (0, 1))
    check_gradient(case)
    check_jvp(case)


def test_errors_keep_their_order_and_what_was_written_before():
    def f(out, x, y, first, second):
        t = x * y
        out[:] = t + 1
        u = t[first] * x
        v = u + y[second]
        return v * u

    x, good, compiled = wiggle(6), np.arange(6), rg.jit(f)
    agree(compiled(np.zeros(6), x, x, good, good), f(np.zeros(6), x, x, good, good))
    late, early, out = np.array([0, 1, 2, 3, 4, 50]), np.array([60, 1, 2, 3, 4, 5]), np.zeros(6)
    with pytest.raises(IndexError, match="index 50 "):
        compiled(out, x, x, late, early)
    agree(out, x * x + 1)
    out = np.zeros(6)
    with pytest.raises(ValueError, match="broadcast"):
        compiled(out, x, x, good[:4], good)
    agree(out, x * x + 1)


@pytest.mark.optimised
@pytest.mark.heavy
def test_every_reader_of_a_recomputed_product_sees_it_rounded():
    def gaps(a, b):
        t = a[:, None] * b[None, :]
        top = np.max(t, axis=0)
        return top - t

    a, b = wiggle(20), wiggle(30, 1.0)
    np.testing.assert_array_equal(rg.jit(gaps)(a, b), gaps(a, b))


@pytest.mark.heavy
def test_an_allocation_stays_behind_the_check_of_its_extent():
    def f(a, b, n):
        t = a + b
        spare = np.zeros(n)
        return t * a + b, spare

    with pytest.raises(ValueError, match="negative dimensions"):
        rg.jit(f)(wiggle(20), wiggle(20), -1)
