"""Whole-array expressions, assignments and subscripts mean what NumPy computes."""

import numpy as np
import pytest
from differential import agrees, translated
from snippets import check_derivatives, check_machine_code, check_meaning, lines, program

import retrograd as rg
from retrograd.ir import ops

EXPRESSIONS = """
x + y * s - 1
-x / y ** 2 + y ** 0.5 + 2 ** x + abs(x) % s // 0.1
A * x + z[:, None]
A + row, row + A, x * one, one * x, one + one, one * none
(one + x) * one + (one - one)
x + z
A + z
P + x
P * z[:3] + P[0] - one
P[1] - P[n] * one
P[1] + z
F + A, A.T * F.T
x + (1, 2, 3, 4, 5, 6), [1.0] * x
f32 * s + n, f32 + x, f32 * i, f32 + u8, f32 * np.float64(s)
u8 + u8, u8 * n, u8 - i, u8 / n, u8 // n, ~u8, u8 << 1, -u8
u8 + 300 * n
i ** n, i // n, i % -n, i / n, i & 1
i ** -n
m + m, m * m, m & ~m, m ^ (x > 0), m * s, m + n
x < y, x >= 0, 0 == i, u8 != i, u8 < -1, odd == odd
x is None, x is not None
np.sin(x) * np.exp(A), np.arctan2(x, y), np.hypot(s, A), np.sqrt([1, 4])
np.maximum(odd, x), np.minimum(0, odd), np.fmax(odd, x), np.sign(odd), np.isnan(odd)
np.logical_and(x, m), np.logical_not(i), np.floor(i), np.square(u8), np.round(x, 2), x.round()
np.divmod(x, s), np.modf(x)
np.where(m, x, 0), np.where(A > 0, 1, x), np.where(m, f32, s), np.where(m, 1, 0), np.where(m)
np.clip(x, -s, 0.5), np.clip(i, 0, None), x.clip(max=0.0), np.clip(A, a_min=x, a_max=y)
np.isclose(x, x + 1e-9), np.nan_to_num(odd), np.sinc(x), np.logaddexp(x, A)
(x + y).shape, (A + x).ndim, (A * 2).size, (f32 + 1).dtype == np.float32, len(x + y)
(x + y)[n], (A + x).T, (x * y)[::-1]
x.astype(int), i.astype(np.float32), (x + y).astype(bool), np.asarray(x + y, np.float32)
v = x.astype(float); v[0] = 9; w = y.astype(float, copy=False); w[0] = 9; v
v = np.array(x); v[0] = 9; w = np.asarray(y); w[0] = 9; v
v = x + y; x[0] = 9; v
np.add(x, y, out=x), np.sin(y, y), np.multiply(s, n, out=z)
np.add(x[1:], x[:-1], out=x[1:])
np.add(A, x, out=y)
np.divide(x, i, out=np.zeros_like(x), where=i != 0), np.add(s, n, out=(A,), where=m)
np.power(2, i, out=i, where=i >= 0), np.negative(x[::-1], x, where=x > 0)
np.clip(u8, -1, 300), np.clip(u8, n, 99), np.clip(j, -2**40, n), np.clip(m, 0, 1), np.clip(i, s, 2)
np.square(m), m ** 2, m ** 2.0, m ** 3, u8 ** 2
np.sum(A, 0, out=x), np.clip(y, 2, 2.5, out=y)
"""

ASSIGNMENTS = """
v = x; v += y; v *= s; v -= v * x; v /= y; y **= 2; v
A += x; A -= row; A *= z[:, None]; A /= one; A
x += A; x
x += z; x
f32 += x; u8 += 100; i //= n; m |= x > 0; i <<= 1; f32
x[1:] += x[:-1]; y[:-1] -= y[1:] * s; z[::-1] += z; x
x[1:-1] = x[2:] + x[:-2]; x
x[:3] = x[3:] * 2; y[n:] = y[:-n]; x
S += S.T; S
S[:] = np.minimum(S, S[:, n, None] + S[n]); S
S -= S[0]; A /= A[:, :1]; S
S[:, n] = S[:, n - 1] * 2; S[n] += S[2] * S[:, 1]; S[1, 1:] = S[n - 1, :-1]; S
S[n + 1 :, n + 1 :] -= np.outer(S[n + 1 :, n], S[n, n + 1 :]); S
S[:] = S.reshape(36)[::-1][:6] + S; S
A[:] = x * 2; B[:] = row + one; S[0] = row * 2; i[:] = x * 5; A
A[:] = z + 1; A
P[0] += P[0, ::-1]; P[1] = P[2] * P[1, ::-1]; P[:, 0] -= P[:, 1]; P[n] -= z[:3]; P
A.T[1:] = A.T[:-1] + 1; F *= A; A
v = np.array(s); v += 1; v *= v; v, v + x
x[0], y[:] = s, x + y; A[0] = B[1] = x * y; x
"""

SELECTIONS = """
v = A[np.array(n)]; v[0] = 9; A[np.array(1)] += 1; v
x[i], x[j], A[j], A[:, i], A[[0, 1], [2, 3]], x[u8 % 6], x[[]], x[(0, 1),]
A[j, j[0]], A[n, i], A[1:, j], A[..., i], A[None, j, None], x[i][i] * y + x[i % 2]
T[j, :, j], T[:, j, j], T[n, :, j[0]], T[j, n], T[:, n, j], T[j, ..., n], T[:, j, ..., j]
z[i + 2]
A[j, i]
x[m], A[:, m], A[A > 0], T[A > 0], S[m, m], S[m, n], x[x > 9], T[:, m, 1:]
z[m]
x[none > 0] = s; A[none > 0] += 1; x[none > 0], A[:, none > 0]
x[i] = y; A[j] = x; B[:, i] = s; S[i, i] = y; x
x[i] = x; y[i] = y[::-1] * 2; i[i] = i; x
x[i] += y; A[j] *= x; S[i, n] -= 1; x
x[i + 3] = 0; x
x[i] = z; x
x[m] = 0; A[A > 0] = s; S[m] = 1; B[:, m] = -1; m[m] = False; x
x[m] = y[m] * 2; A[A > 0] = A[A > 0] ** 2; S[m] = y; y[m] += 1; B[:, m] = z[:, None]; x
x[m] = y; x
z[m] = 0; z
x[:] = x[i] + x; x
T[j, :, j] = x; T
np.add.at(x, i, y); np.add.at(A, j, 1.0); np.maximum.at(S, (i, i), y); np.subtract.at(y, m, s); x
v = i.astype(np.int8); np.multiply.at(v, i, 100); np.add.at(v, j, 0.5); v
"""

COMPILED = """
np.tanh(A * x + row) / y + one
x[1:] += x[:-1] * y[1:]; x *= x; x
S[:, n] = S[:, n - 1] * S[n]; S -= S[0] * S.T; S
v = P[1] - P[n]; P[0] += v / np.sqrt(np.sum(v * v)); P * z[:3]
np.where(x > 0, np.sqrt(abs(x)), x * y) + np.clip(y, 1.5, 2.5)
x[i] += y * x; A[A > 0] *= 2; B[j] = x; A[:, i] * x + B
"""


@pytest.mark.parametrize("source", lines(EXPRESSIONS, ASSIGNMENTS, SELECTIONS))
def test_meaning(source, tmp_path):
    check_meaning(tmp_path, source)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("source", lines(COMPILED))
def test_machine_code_and_derivatives(source, tmp_path):
    check_machine_code(tmp_path, source)
    check_derivatives(tmp_path, source)


def clear(a):
    a[:] = 0
    return 1


def test_an_operand_is_read_before_a_later_one_writes():
    def f(a, b, c, d):
        first = (a + 1) * clear(a)
        second = np.hypot(b * 2, np.add(b, 1, out=b))
        d[clear(c) :] = c[1:] + 1
        return first, second

    agrees(f, tuple(np.arange(6.0) + k for k in range(4)))


def test_arguments_that_overlap():
    @rg.jit
    def f(a, b):
        a += 2 * b

    ours, theirs = np.arange(40.0), np.arange(40.0)
    f(ours[1:], ours[:-1])
    theirs[1:] += 2 * theirs[:-1]
    np.testing.assert_array_equal(ours, theirs)


def test_a_mismatch_shows_both_shapes_and_the_line(tmp_path):
    function, args = program(tmp_path, "A + z")
    with pytest.raises(ValueError, match=r"shapes \(5,6\) \(5,\)\n.*line 3\n +return A \+ z"):
        rg.jit(function)(*args())


def test_an_error_in_the_library_shows_the_line_of_its_call(tmp_path):
    function, args = program(tmp_path, "np.vstack((x, z))")
    with pytest.raises(ValueError, match=r"\(1, 6\) and \(1, 5\)\n.*snippet.py., line 3"):
        rg.jit(function)(*args())


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("np.sin(A) * x + np.where(A > 0, A, s)", 1),
        ("np.sum((A - x) ** 2) + np.std(x * y) + (x[i] * y).max()", 0),
        ("x[1:] = np.exp(x[1:]) * s; x += x * x; s", 0),
    ],
)
def test_an_expression_makes_no_temporaries(source, count, tmp_path):
    function, args = program(tmp_path, source)
    assert sum(op.code is ops.ALLOC for op in translated(function, *args()).program.walk()) == count


@pytest.mark.optimised
@pytest.mark.parametrize("source", ["A * x + B", "A[1:] -= B[:-1] * s; s", "np.sum(A * B, 0)"])
def test_nests_are_threaded_and_vectorised(source, tmp_path):
    function, args = program(tmp_path, source)
    loops = rg.explain(function, *args()).loops
    assert any(loop.parallel for loop in loops)
    assert any(loop.vectorised for loop in loops)


def test_updating_an_array_in_a_parallel_loop_is_an_accumulation():
    def f(a, p):
        total, centre = np.zeros(a.shape[1]), np.zeros(3)
        for k in rg.prange(len(a)):
            total += a[k] * 2
            centre -= p[k]
        return total, centre

    args = np.arange(60_000.0).reshape(-1, 6), np.ones((10_000, 3))
    np.testing.assert_array_equal(np.hstack(rg.jit(f)(*args)), np.hstack(f(*args)))


@pytest.mark.parametrize("terms", [3, 2])
def test_at_checks_every_index_before_its_terms_or_any_write(terms):
    def f(a, where, b):
        np.add.at(a, where, b)

    for run in (f, rg.jit(f)):
        a = np.zeros(5)
        with pytest.raises(IndexError, match="index 5 is out of bounds for axis 0 with size 5"):
            run(a, np.array([0, -5, 5]), np.ones(terms))
        assert not a.any()
