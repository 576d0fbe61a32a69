"""`np.linalg`'s factorisations, in registers (sizes up to 4) and through LAPACK."""

import checks
import differential
import numpy as np
import pytest
from linear_algebra import (
    assert_like_numpy,
    check_derivatives,
    compiled_ir,
    positive_definite,
    sample,
)
from numpy.linalg import LinAlgError, cholesky, det, eigh, eigvalsh, inv, slogdet, solve, svd

import retrograd as rg


def solutions(a, b):
    return solve(a, b), solve(a, b[..., 0] if b.ndim == 2 else b), inv(a), det(a), slogdet(a)


def factors(a):
    w, v = eigh(a)
    return cholesky(a), cholesky(a, upper=True), w, v * v, eigvalsh(a, "U")


def singular(a):
    u, s, vt = svd(a)
    thin = svd(a, full_matrices=False)
    whole = (thin.U * thin.S[..., None, :]) @ thin.Vh
    return u * u, s, vt * vt, whole, svd(a, compute_uv=False)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1), "f8"), ((2, 2), "f4"), ((5, 3, 3), "f8"), ((4, 4), "f8"), ((2, 6, 6), "f4")],
)
def test_square_matrices(shape, dtype):
    a, b = sample(*shape) + np.eye(shape[-1]), sample(shape[-1], 5)
    assert_like_numpy(solutions, a.astype(dtype), b.astype(dtype))
    assert_like_numpy(factors, positive_definite(*shape).astype(dtype))


@pytest.mark.heavy
def test_large_and_integer_matrices():
    assert_like_numpy(solutions, (sample(40, 40) * 9).astype(int).T, sample(40, 5), compiled=True)
    # An eigenvector is only as exact as its eigenvalue is apart from the next.
    spread = np.diag(np.arange(260.0))
    assert_like_numpy(factors, positive_definite(260, 260) / 260 + spread, compiled=True)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("shape", [(5, 2, 2), (3, 3), (7, 3), (7, 5), (5, 7)])
def test_singular_values(shape):
    assert_like_numpy(singular, sample(*shape))


def test_one_process_can_use_both_precisions():
    for dtype in ("f4", "f8", "f4"):
        a = positive_definite(2, 2).astype(dtype)
        assert_like_numpy(lambda a: eigh(a)[0], a, compiled=True)


def test_lapack_gives_numpys_signs():
    assert_like_numpy(lambda a: (svd(a), eigh(a), eigh(a, "U")), sample(6, 6))


def test_empty_matrices():
    def everything(a, n):
        a = a[:n, :n]
        return inv(a), det(a), cholesky(a), eigh(a), svd(a)

    assert_like_numpy(everything, sample(5, 5), 0)


@pytest.mark.heavy
@pytest.mark.parametrize(("n", "dtype"), [(2, "f8"), (3, "f8"), (3, "f4")])
def test_small_decompositions_of_awkward_matrices(n, dtype):
    rng, limits = np.random.default_rng(n), np.finfo(dtype)
    left, right = (np.linalg.qr(rng.normal(size=(500, n, n))).Q for _ in range(2))
    spectra = rng.choice([0, 1, 1, -1, 1 + 1e-9, 2, 1e-8, 1e-20], size=(500, 1, n))
    a = np.concatenate([left * spectra @ right, rng.integers(-1, 2, (500, n, n))])
    a = (a * rng.choice([1, limits.max**0.8, limits.max**-0.5], (1000, 1, 1))).astype(dtype)
    (u, s, vt), (w, v) = rg.jit(lambda a: (svd(a), eigh(a + a.swapaxes(1, 2))))(a)

    size = np.abs(a).max((1, 2), keepdims=True) + limits.tiny
    errors = [(u * s[:, None] @ vt - a) / size, (v * w[:, None] @ v.mT - a - a.mT) / size]
    errors += [q @ q.mT - np.eye(n) for q in (u, vt, v)]
    assert np.abs(errors).max() < 50 * limits.eps
    assert (np.diff(s) <= 0).all() and (s >= 0).all() and (np.diff(w) >= 0).all()


@pytest.mark.parametrize(
    ("f", "a", "message"),
    [
        (lambda a: inv(a), np.full((3, 3), 0.1), "Singular"),
        (lambda a: solve(a, a[0]), np.ones((6, 6)), "Singular"),
        (lambda a: cholesky(a), np.ones((5, 2, 2)), "not positive definite"),
        (lambda a: cholesky(a), -np.eye(6), "not positive definite"),
        (lambda a: svd(a), np.full((5, 3, 3), np.nan), "did not converge"),
        (lambda a: svd(a), np.full((6, 6), np.nan), "did not converge"),
        (lambda a: det(a), np.ones((6, 3)), r"square: \(6, 3\)"),
        (lambda a: eigh(a), np.ones(6), "at least two-dimensional"),
    ],
)
def test_errors_name_the_line(f, a, message):
    with pytest.raises(LinAlgError, match=f"(?s){message}.*lambda a:"):
        differential.run(f, a)


@pytest.mark.heavy
@pytest.mark.parametrize("n", [3, 5])
def test_derivatives_of_solutions(n):
    def loss(a, b):
        return np.sum(np.sin(solve(a, b))) + inv(a)[0, 1] + det(a) / 100 + slogdet(a)[1]

    check_derivatives(loss, sample(n, n) + 2 * np.eye(n), sample(n))


@pytest.mark.heavy
@pytest.mark.parametrize("n", [3, 5])
def test_derivatives_of_symmetric_factors(n):
    def loss(a):
        w, v = eigh(a)
        return np.sum(np.sin(cholesky(a))) + w[1] * v[0, 1] ** 2

    check_derivatives(loss, positive_definite(n, n))


@pytest.mark.heavy
@pytest.mark.parametrize("shape", [(1, 3, 3), (6, 5)])
def test_derivatives_of_svd(shape):
    def loss(a):
        u, s, vt = svd(a)
        return np.sum(u[..., 0, :] ** 4) * np.sum(s) + np.sum(vt[..., 1] ** 4)

    case = check_derivatives(loss, sample(*shape))
    if len(shape) == 2:  # the same code, with the other side longer
        check_derivatives(loss, sample(*shape[::-1]))
    else:
        checks.check_lanes(case, widths=(2,))


@pytest.mark.heavy
@pytest.mark.parametrize("n", [4, 5])
def test_determinant_has_a_gradient_where_it_is_zero(n):
    a = sample(n, n)
    a[1] = 0
    checks.check_gradient(checks.Case(lambda a: det(a), lambda: [a.copy()], (0,)))


def corotated(fs):
    u, _, vt = svd(fs[0])
    return np.sum((fs[0] - u @ vt) ** 2) + (u @ vt)[0, 1] + np.trace(fs[0])


def hencky(fs):
    strains = np.log(svd(fs[0])[1])
    return np.sum(strains**2) + np.sum(strains)


def reshaped(fs):
    u, s, vt = svd(fs[0])
    w, v = eigh(fs[0])
    return ((u * s**3) @ vt)[0, 1] + ((v * np.exp(w)) @ v.T)[0, 1]


@pytest.mark.heavy
@pytest.mark.parametrize(("energy", "n"), [(corotated, 3), (hencky, 2), (reshaped, 2)])
def test_repeated_singular_values(energy, n):
    turn = np.linalg.qr(sample(n, n)).Q
    for f in (np.eye(n), turn, np.eye(n) + 1e-12 * turn, np.diag([2.0, 1, 1][:n])):
        case = checks.Case(energy, lambda f=f: [f[None].copy()], (0,))
        checks.agree(rg.grad(energy)(f[None]), case.gradient(), 1e-6)
        if energy is not reshaped:
            # A shorter step would leave gaps so narrow that rounding swamps the difference.
            want = case.difference(rg.grad(energy), case.direction(), 1e-4)
            checks.agree(rg.hvp(energy, case.args(), case.direction()[0]), want, 1e-6)


@pytest.mark.heavy
def test_small_matrices_need_no_memory_and_no_calls():
    def energy(fs, x):
        total = 0.0
        for i in rg.prange(len(fs)):
            f, d = fs[i], x[i] - x[0]
            u, s, vt = svd(f)
            total += np.trace(f @ f.T @ inv(f)) + det(u @ vt) * s[0] + eigvalsh(f)[0]
            total += np.linalg.norm(np.cross(d, solve(f, d))) + d.dot(cholesky(f) @ d)
        return total

    args = positive_definite(5, 3, 3), sample(5, 3)
    assert_like_numpy(energy, *args, compiled=True)
    for argnums in (None, (0, 1)):
        ir = compiled_ir(energy, *args, argnums=argnums)
        assert "f64[3,3] = alloc" not in ir and "f64[3] = alloc" not in ir
        assert ir.count("call(") == ir.count('Callee(name="rerun')  # which only finds an error


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize("spoiled", [np.nan, np.inf])
@pytest.mark.parametrize("n", [2, 3])
def test_a_small_matrix_that_is_not_finite_has_no_eigenvectors(n, spoiled):
    a = np.ones((n, n))
    a[1, 0] = spoiled
    assert all(np.isnan(part).all() for part in rg.jit(lambda a: np.linalg.eigh(a))(a))
