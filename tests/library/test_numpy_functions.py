"""NumPy's functions on whole arrays, against NumPy."""

import numpy as np
import pytest
from differential import translated
from snippets import check_derivatives, check_machine_code, check_meaning, lines, program

import retrograd as rg
from retrograd.backends.cpu import Executable

REDUCTIONS = """
np.sum(A), A.sum(0), A.sum(axis=-1), np.sum(A, (0, 1)), A.sum(()), np.sum(s), np.sum([s, n])
T.sum((0, 2)), T.sum(1, keepdims=True), T.T.sum(0), F.sum(1), A.sum(keepdims=True), P.sum(1)
u8.sum(), m.sum(), f32.sum(), u8.sum(dtype=np.uint8), none.sum(), x.sum(initial=s), P.sum(0)
np.sum(A * row + one, 0), np.sum(row * one, 0), (z[:, None] * x).sum(1), A.sum(0, initial=s)
B.prod(), B.prod(0), u8.prod(), none.prod(), P[0].prod(), m.prod()
A.max(), A.min(0), np.amax(T, (0, 1)), odd.max(), u8.min(), i.max(), m.max(), (A > 0).min(0)
A.max(1, keepdims=True), none.max(initial=s), P[0].min(), j.max(0), (A + odd).min(0)
none.min()
A.sum(2)
A.sum((0, 0))
A.mean(), A.mean(0), T.mean((0, 1), keepdims=True), u8.mean(), f32.mean(), none.mean(), m.mean()
A.std(), A.var(0), A.std(1, ddof=1, keepdims=True), f32.std(), u8.var(), np.ptp(A, 0)
m.any(), m.all(), (A > 0).any(0), np.all(A, 1), none.any(), none.all(), odd.any()
np.count_nonzero(i), np.count_nonzero(A > 0, 0), np.allclose(x, x + 1e-12), np.allclose(x, y)
np.array_equal(x, x), np.array_equal(x, z), np.array_equal(x, A)
A.argmax(), A.argmin(0), T.argmax(1, keepdims=True), odd.argmax(), odd.argmin(), u8.argmax()
m.argmin(), np.argmax(A, keepdims=True)
none.argmax()
np.median(x), np.median(A, 0), np.median(odd), np.median(i), np.median(f32)
np.cov(A), np.cov(A, rowvar=False, ddof=0), np.cov(x, y), np.cov(x)
np.histogram(A, 4), np.histogram(x, 3, (0, 1), weights=y), np.histogram(i, [0, 1, 3], density=True)
np.histogram(one), np.histogram(none, 2), np.histogram(f32, 3), np.histogram(u8, n)
np.histogram(odd)
np.bincount(u8), np.bincount(i + 1, x, 9)
np.bincount(i)
np.add.reduce(A), np.maximum.reduce(A, 1), np.logical_and.reduce((m, x > 0)), np.hypot.reduce(A)
np.bitwise_or.reduce(i), np.logaddexp.reduce(A, 1, keepdims=True), np.nansum(odd[:2]), np.nansum(i)
np.average(A), np.average(A, 0, z), np.average(x, weights=y), np.average(A, 1, B)
np.average(f32, weights=i + 2), np.average(i, weights=f32 + 3), np.average(f32, weights=u8)
np.average(T[:, :5], (1, 0), B[:, :5]), np.average(T[:, :5], (0, 2), B[:, :5])
np.average(T, 0, B.T)
np.nanmean(odd[:2]), np.nanmean(A + odd, 0), np.nanmean(u8), np.nanmean(f32, keepdims=True)
np.nanmax(odd), np.nanmin(A + odd, 0), np.nanmax(j, 1, keepdims=True)
np.corrcoef(A), np.corrcoef(x, y), np.corrcoef(x), np.gradient(A, s, n)
np.correlate(x, z), np.correlate(x, z[:4], "same"), np.correlate(z[:4], x, "same")
np.convolve(x, z), np.convolve(z[:2], x, "same"), np.convolve(x, z, "same")
np.convolve(i, i, "valid"), np.convolve(z[:3], x, "valid")
np.trapezoid(x), np.trapezoid(A, z, axis=0), np.trapezoid(A, B), np.trapezoid(x, dx=s)
np.gradient(x), np.gradient(A, s), np.gradient(j, axis=1), np.polyval(z, A), np.polyval((1, 2), s)
np.hypot.reduce(-row), np.gcd.reduce(-i[:1]), np.logaddexp.reduce(none), np.bitwise_and.reduce(u8)
np.median(T, (0, -1)), np.median(A, (1, 0)), np.nanmax(T, (2, 0), keepdims=True), np.nanmin(A, ())
np.gradient(T, s, 2.0, axis=(2, 0)), np.gradient(A, axis=(1,))
v = np.roll(A, 1, ()); v[0] = 1; A
np.clip(m, n, u8), np.clip(u8, s, f32), np.clip(u8, -1, 300), np.clip(f32, 0, s), np.clip(s, 0, x)
np.signbit(np.clip(x * 0, -0.0, 0.0)), np.signbit(np.clip(x * 0, 0.0, -0.0)), np.clip(x, np.nan, 1)
np.polyval(A, s), np.polyval(A, x), np.polyval(T, z)
"""

ORDERINGS = """
A.cumsum(), A.cumsum(0), np.cumsum(T, -1), u8.cumsum(), m.cumsum(), none.cumsum(), B.cumprod(1)
np.maximum.accumulate(x), np.diff(x), np.diff(A, 2, 0), np.diff(m), np.diff(u8), np.diff(x, 0)
np.logical_or.accumulate(x), np.divide.accumulate(i + 5), np.isin(j, i), np.isin(odd, [1, 2])
np.sort(odd), np.sort(A, 0), np.sort(T, None), np.sort(none), np.sort(m)
np.argsort(T), np.argsort(np.round(T.ravel()), kind="stable"), odd.argsort(kind="stable")
np.unique(odd), np.unique(j), np.unique(none), np.argwhere(A > 0)
A.sort(0); x.sort(); x
np.searchsorted(np.sort(odd), odd), np.searchsorted(np.sort(i), 3, "right")
np.sort(x).searchsorted(A)
np.interp(A * 2, np.sort(x), y), np.interp(s, (0, 1), (2, 4)), np.interp(odd, [0, 1], [1, 2], 5, 6)
np.nonzero(T > 0), np.flatnonzero(A > 0.9), i.nonzero(), np.unravel_index(A.argmax(), A.shape)
"""

VIEWS = """
T.transpose(1, 0, 2), np.transpose(T, (2, 0, 1)), T.transpose(), T.swapaxes(0, -1), x.T
np.moveaxis(T, 0, -1), np.moveaxis(T, (0, 1), (2, 0)), np.flip(A), np.fliplr(A), np.flipud(A)
np.expand_dims(A, (0, -1)), np.squeeze(row, 0), x[:, None].squeeze(), np.atleast_2d(s)
np.squeeze(A, 0)
A.reshape(-1), A.reshape(n, -1, 3), np.reshape(A, (6, 5)), F.reshape(3, 10), A.T.ravel()
one.reshape(()), none.reshape(0, 3), A[:, ::2].reshape(-1), (A + 1).reshape(30), A.flatten()
A.reshape(4, -1)
A.reshape(-1, -n)
none.reshape(0, -1)
A.reshape(-1)[7] = 9; B.ravel()[::2] = 0; S.T[0] += 1; np.flip(x)[0] = 9; x
A[:, 0].reshape(-1, 1)[n] = 9; B[:, 1, None].reshape(5)[0] = 9; S.flatten()[0] = 9; A
v = A.T.ravel().sum(); A[0, 0] = v; B[1:, 1:] = A[:-1, :-1].reshape(4, 5) * 2; A
v = A * 2; v[0] = 1; v.T.ravel()
v = (A + B).reshape(-1); v[0] = 1; w = F.copy(); w.ravel()[0] = 9; v, w, (F + 1).ravel()
v = A[j[0]].ravel(); v *= 2; v
one.item(), np.ascontiguousarray(F), np.broadcast_to(x, (n, 6))
"""

BUILDERS = """
np.arange(n), np.arange(1, 9, n), np.arange(9, 1, -3), np.arange(n, 0), np.arange(3, dtype=float)
np.arange(0, 1, 0.1), np.arange(s), np.arange(5, 0, -n, dtype=np.uint8), np.arange(np.int32(3))
np.arange(0, 5, n - 2)
np.linspace(0, 1), np.linspace(s, -3, 7, False), np.linspace(0, 1, 1), np.linspace(0, 1, 0)
np.linspace(0, 9, 5, dtype=int), np.linspace(0, s, 4, retstep=True), np.linspace(f32[0], 1, 3)
np.linspace(0, 1, -n)
np.eye(3), np.eye(n, 5, 1, int), np.identity(n), np.tri(5, 3, -1)
np.eye(-n)
np.kron(j, A), np.kron(x, j), np.kron(s, z), np.logspace(0, s, 5), np.logspace(1, 3, 4, base=2)
np.triu(A), np.tril(T, 1), np.triu(j, -1), np.tril(A > 0), np.triu(A * x, n)
np.diag(x), np.diag(i, -n), np.diag(A, 1), A.diagonal(-1), np.diagonal(T, 0, 0, 2)
np.fill_diagonal(A, s); np.fill_diagonal(S, x); A
np.outer(x, z), np.outer(j, u8), np.subtract.outer(z, A), np.add.outer(s, x)
np.meshgrid(x, z), np.meshgrid(x, i, z, indexing="ij"), np.ndarray((0, n), dtype=int)
np.concatenate((x, z, i)), np.concatenate([A, B], 1), np.concatenate((A, x), None), np.append(x, s)
np.concatenate((A, P))
np.concatenate((A, x))
np.stack((x, y)), np.stack([A, B], -1), np.stack((s, n)), np.hstack((x, s)), np.hstack((A, P))
np.vstack((x, A)), np.column_stack((z, P)), np.array([x, y * 2])
np.stack((x, z))
np.roll(x, n), np.roll(A, -7, 1), np.roll(A, 1), np.roll(T, (1, n), (0, 2)), np.roll(none, 1)
np.repeat(x, n), A.repeat(2, 0), np.repeat(x, i + 1), np.tile(x, n), np.tile(j, (2, 1, 3))
np.take(A, i), A.take(j, 1), np.take(A, n, 0), np.take(x, n)
np.pad(x, n), np.pad(A, ((1, 0), (0, 2)), constant_values=s), np.pad(A, (1, 2), "edge")
np.pad(z, 7, "wrap"), np.pad(z, 7, "reflect"), np.pad(z, 7, "symmetric")
"""

COMPILED = """
A.max(0) * A.std(0) + (A * x).sum(0) + B.prod(0) / 50 + A.min(1).mean() + T.max((0, 2))
np.cumsum(x) * np.cumprod(y) / 50 + np.sort(x * y) + np.median(A, 0)
np.concatenate((np.roll(x, n), np.triu(A).T.ravel(), np.linspace(s, x[0], 4)))
np.interp(x, np.sort(y) - 2, y) + np.histogram(A, 6, (-1, 1), weights=B)[0]
"""


@pytest.mark.heavy(keep=35)
@pytest.mark.parametrize("source", lines(REDUCTIONS, ORDERINGS, VIEWS, BUILDERS))
def test_meaning(source, tmp_path):
    check_meaning(tmp_path, source)


@pytest.mark.heavy
@pytest.mark.parametrize("source", lines(REDUCTIONS, ORDERINGS, VIEWS, BUILDERS))
def test_meaning_after_every_pass(source, tmp_path, monkeypatch):
    """LLVM's own passes would double the time. `test_conformance.py` has the derivatives."""
    monkeypatch.setattr(Executable, "hasty", True)
    check_machine_code(tmp_path, source, may_raise=True)


@pytest.mark.heavy
@pytest.mark.parametrize("source", lines(COMPILED))
def test_machine_code_and_derivatives(source, tmp_path):
    check_machine_code(tmp_path, source)
    check_derivatives(tmp_path, source)


@pytest.mark.parametrize(
    "source",
    [
        "A[:, ::2].reshape(-1)[0] = 9; A",
        "v = A[:, ::2].reshape(-1); A[0, 0] = 9; v.sum()",
        "v = F + 1; v.ravel()[0] = 9; v",
        "v = np.zeros_like(A.T); w = v.reshape(-1); v[0] = 9; w",
        "v = A[:, i]; v.ravel()[0] = 9; v",
        "v = F + 1; (lambda: v.ravel().fill(9))(); v",
        "v = np.diag(S); S[0, 0] = 9; v",
        "v = np.broadcast_to(x, (n, 6)); v += 1; v",
    ],
)
def test_a_copy_that_could_be_told_from_a_view_is_refused(source, tmp_path):
    function, args = program(tmp_path, source)
    with pytest.raises(rg.CompileError, match="a view or a copy"):
        translated(function, *args())


def test_long_float32_sums_stay_accurate():
    x = np.full(3_000_000, 0.1, np.float32)
    assert rg.jit(lambda x: x.sum())(x) == pytest.approx(x.sum(dtype=float), rel=1e-7)


def test_linspace_is_exact_so_that_histograms_agree():
    x = np.linspace(0.3, 7.7, 101)
    counts, edges = rg.jit(lambda x: np.histogram(x, 100))(x)
    np.testing.assert_array_equal(edges, x)
    np.testing.assert_array_equal(counts, np.histogram(x, 100)[0])
