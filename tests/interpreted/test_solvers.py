"""Roots, minima and sparse systems, against closed forms and dense algebra."""

import numpy as np
import pytest
from scipy import integrate, optimize, sparse
from scipy.sparse import linalg

import retrograd as rg

P = np.array([0.7, 1.3, 0.4])
T = np.linspace(0, 1, 9)
OUTLYING = np.exp(T) + 3 * (T == 0.5)
EXACT = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15}


@pytest.fixture(autouse=True)
def uncompiled(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")


def chain(p, n=6):
    side = -p[0] * np.ones(n - 1)
    return sparse.diags_array([side, 3 + p[1] * np.arange(n), side * p[2]], offsets=[-1, 0, 1])


def symmetric(p):
    return (chain(p) + chain(p).T).tocsc()


def on_circle(p, method):
    circle = {"type": "ineq", "fun": lambda x, r: r * r - x @ x, "args": (p[2],)}
    found = optimize.minimize(
        lambda x: np.sum((x - p[:2]) ** 2), [0.1, 0], method=method, constraints=circle, tol=1e-12
    )
    return np.append(found.x, found.fun)


def with_duplicates(p):
    a = sparse.coo_array((p, ([0, 0, 1], [1, 1, 0])))
    a.sum_duplicates()
    return a.data**2


def preconditioned(p):
    guide = linalg.LinearOperator((6, 6), linalg.spilu(chain(p).tocsc()).solve)
    return linalg.gmres(chain(p), T[:6], M=guide, rtol=1e-13)[0]


def exponential(t, a, b):
    return a * np.exp(b * t)


def bowl(p):
    return lambda x: (x[0] - p[0]) ** 2 + p[1] * (x[1] - x[0] * p[2]) ** 2


def through_matrices(p):
    a = sparse.csr_matrix(chain(p))
    rows, dense = a.sum(axis=1), a.todense()
    parts = 1 / rows, rows.T * dense, np.sqrt(abs(dense[:, 1]) + 1), dense.mean(0), a + np.eye(6)
    return np.concatenate([rows.A1, *(np.asarray(each).ravel() for each in parts)]) / 9


def boundary_values(p):
    def slope(x, y, k):
        return np.vstack((y[1], -(k[0] ** 2) * (1 + p[0] * x) * y[0]))

    def ends(a, b, k):
        return np.array([a[0], b[0], a[1] - p[2]])

    guess = [np.sin(np.pi * T), np.cos(np.pi * T)]
    found = integrate.solve_bvp(slope, ends, p[1] * T, guess, [2.0], tol=1e-5)
    return np.append(found.sol(0.5), found.p)


def stepped(p):
    solver = integrate.ode(lambda t, y, k: [y[1], -k * y[0]]).set_integrator("dopri5", rtol=1e-8)
    solver.set_initial_value([p[0], 0.0]).set_f_params(p[1])
    return np.concatenate([solver.integrate(solver.t + p[2]) for _ in range(2)])


CASES = {
    "full output": lambda p: optimize.brentq(lambda x: x**3 - p[0], 0, 2, full_output=True)[1].root,
    "listed args": lambda p: optimize.newton(
        lambda x, a, b: a * x**3 - b, 1.0, args=[p[0], p[1]], tol=1e-14
    ),
    "many roots": lambda p: (
        optimize.newton(lambda x: x**3 - p, np.ones(3), tol=1e-14, full_output=True).root
    ),
    "constraint": lambda p: on_circle(p, "SLSQP"),
    "equality": lambda p: (
        optimize.minimize(
            lambda x: np.sum(p * x * x),
            P,
            constraints=optimize.LinearConstraint(np.ones(3), 1, 1),
            tol=1e-14,
        ).x
    ),
    "bound": lambda p: (
        optimize.minimize(
            lambda x: (x[0] - 2) ** 2 + (x[1] - p[1] * x[0]) ** 2,
            [0, 0],
            bounds=[(None, p[0]), (None, 9)],
            tol=1e-14,
        ).x
    ),
    "robust fit": lambda p: optimize.curve_fit(
        exponential, T, p[0] * OUTLYING ** p[1], method="trf", loss="soft_l1", f_scale=p[2], **EXACT
    )[0],
    "covariance": lambda p: optimize.curve_fit(
        exponential, T, p[0] * OUTLYING, sigma=np.eye(9) + p[2] * np.outer(T, T), **EXACT
    )[0],
    "bounded fit": lambda p: optimize.curve_fit(
        exponential, T, 3 * p[0] * OUTLYING, bounds=([2, 0], [9, p[2]]), **EXACT
    )[0],
    "bounded linear fit": lambda p: (
        optimize.lsq_linear(np.exp(-np.outer(T, p)), T, (-p[1], 1), "bvls").x
    ),
    "leastsq": lambda p: optimize.leastsq(
        lambda x: exponential(T, *x) - p[0] * T - p[1], [1, 1], **EXACT
    )[0],
    "upper": lambda p: linalg.spsolve_triangular(
        sparse.triu(chain(p), format="csr"), T[:6, None], False
    ),
    "unit": lambda p: linalg.spsolve_triangular(
        sparse.tril(chain(p), format="csr"), T[:6], unit_diagonal=True
    ),
    "integers": lambda p: linalg.spsolve(sparse.csc_array([[2, 1, 0], [0, 3, 1], [1, 0, 2]]), p),
    "sparse side": lambda p: linalg.spsolve(chain(p).tocsc(), symmetric(p)).toarray(),
    "complex": lambda p: linalg.spsolve(
        sparse.csc_array(chain(p), dtype=complex) + 1j * symmetric(p), T[:6]
    ),
    "duplicates": with_duplicates,
    "incomplete": preconditioned,
    "vectors": lambda p: (
        linalg.eigsh(symmetric(p), 2, sparse.diags_array(1 + p[0] * T[:6]), 0)[1] ** 2
    ),
    "dense eigsh": lambda p: linalg.eigsh(symmetric(p).toarray(), 2, return_eigenvectors=False),
    "eigs": lambda p: abs(np.vstack(linalg.eigs(chain(-p * [1, -1, 1]).tocsc(), 1, sigma=0))),
    "determinant": lambda p: np.log(abs(linalg.splu(chain(p).tocsc()).U.diagonal())),
    "np.matrix": through_matrices,
    "simplex": lambda p: optimize.fmin(bowl(p), [0, 0], xtol=1e-11, disp=False),
    "bounded": lambda p: optimize.fminbound(lambda x: np.cosh(x - p[0]), 0, 3, xtol=1e-10),
    "krylov": lambda p: optimize.newton_krylov(lambda x: x**3 + x - p, P, f_tol=1e-12),
    "linear": lambda p: optimize.linprog(-p[:2], [[1, p[2]], [1, 3]], [2 * p[0], 4]).x,
    "not negative": lambda p: optimize.nnls(np.exp(-np.outer(T, p)), np.exp(-0.5 * T))[0],
    "boundary values": boundary_values,
    "ode": stepped,
    "vector integral": lambda p: integrate.quad_vec(lambda x: np.exp(-p * x * x), 0, p[1])[0],
    "waves": lambda p: integrate.quad(np.exp, 0, p[0], weight="sin", wvar=p[1])[0],
    "complex integral": lambda p: integrate.quad(
        lambda x: np.exp(1j * p[0] * x), 0, p[1], complex_func=True
    )[0],
}


@pytest.mark.heavy(keep=4)
@pytest.mark.filterwarnings("ignore:the matrix subclass")
@pytest.mark.parametrize("name", CASES)
def test_values_and_derivatives(agrees, name):
    agrees(CASES[name], P, tolerance=3e-4, step=1e-3)


def wells(x, p):
    """The deeper of its two minima lies near `x[0] = -1`."""
    return (x[0] ** 2 - 1) ** 2 + p[0] * x[0] + p[1] * (x[1] - p[2] * x[0]) ** 2


def least_of_wells(p, half_plane, bound):
    """The oracle: a local search from the right well, with differences to follow."""
    limits = {"bounds": [(-2, 2), (bound(p), 2)], "constraints": half_plane}
    found = optimize.minimize(wells, [-1, 0], (p,), "SLSQP", tol=1e-16, **limits)
    return np.append(found.x, found.fun)


GLOBAL = {
    "differential_evolution": {"seed": 0, "tol": 1e-8},
    "dual_annealing": {"seed": 0, "maxiter": 30},
    "shgo": {"n": 32, "sampling_method": "sobol", "options": {"f_tol": 1e-12}},
    "direct": {"len_tol": 1e-5, "eps": 1e-10},
}


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore:delta_grad == 0.0")
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        *((name, limit) for name in GLOBAL for limit in ("free", "bound")),
        ("differential_evolution", "constraint"),
        ("differential_evolution", "box"),
        ("shgo", "constraint"),
    ],
)
def test_a_global_minimum(name, limit):
    def bound(p):
        return -p[2] / 2 if limit == "bound" else -2

    def constraint(p):
        if limit == "box":
            return [optimize.LinearConstraint(np.eye(2), [-p[0], -2], 2)]
        above = optimize.NonlinearConstraint(lambda x: x[0] + x[1] + p[1], 0, np.inf)
        return [above] * (limit == "constraint")

    def least(p):
        options = GLOBAL[name] | ({"constraints": constraint(p)} if constraint(p) else {})
        if limit == "box":
            options |= {"constraints": optimize.Bounds([-p[0], -2], 2), "polish": False}
        found = getattr(optimize, name)(wells, [(-2, 2), (bound(p), 2)], args=(p,), **options)
        return np.append(found.x, found.fun)

    def oracle(p):
        return least_of_wells(p, constraint(p), bound)

    slopes = [(oracle(P + step) - oracle(P - step)) / 2e-3 for step in 1e-3 * np.eye(3)]
    np.testing.assert_allclose(rg.jvp(least, (P,), (P,))[0], least(P), rtol=1e-12)
    np.testing.assert_allclose(rg.jacobian(least)(P), np.transpose(slopes), atol=2e-3)


@pytest.mark.heavy
@pytest.mark.parametrize(
    "search",
    [
        lambda p: (
            optimize.basinhopping(wells, [-1, 0], 2, minimizer_kwargs={"args": (p,)}, seed=0).x
        ),
        lambda p: optimize.brute(wells, [(-2, 2)] * 2, (p,), 5, finish=optimize.fmin_bfgs),
    ],
    ids=["basinhopping", "brute"],
)
def test_a_search_that_ends_in_a_local_one(agrees, search):
    agrees(search, P, tolerance=2e-3, step=1e-2, second=False)


@pytest.mark.heavy
@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    "name", ["broyden1", "broyden2", "anderson", "diagbroyden", "linearmixing", "excitingmixing"]
)
def test_a_root_by_a_quasi_newton_method(agrees, name):
    def roots(p):
        def residual(x):
            return p - x - 0.2 * np.sin(x[::-1] * p[0])

        options = {"alpha": 0.9, "f_tol": 1e-12}
        column = getattr(optimize, name)(lambda x: residual(x[:, 0]), np.ones((3, 1)), **options)
        by_root = optimize.root(
            residual, P, method=name, tol=1e-11, options={"jac_options": {"alpha": 0.9}}
        )
        return np.append(column, by_root.x)

    agrees(roots, P, tolerance=1e-5, step=1e-4)


@pytest.mark.heavy(keep=2)
@pytest.mark.parametrize(
    "f",
    [
        lambda p: optimize.minimize(bowl(p), [0, 0], method="L-BFGS-B").hess_inv.todense()[1, 1],
        lambda p: optimize.minimize(bowl(p), [0, 0], method="Nelder-Mead").final_simplex[0][0, 0],
        lambda p: optimize.minimize(bowl(p), [0, 0], method="trust-constr", bounds=[(1, 2)] * 2).v[
            0
        ][0],
        lambda p: optimize.fmin(bowl(p), [0, 0], retall=True, disp=False)[1][-1][0],
        lambda p: optimize.lsq_linear(np.eye(3), p, (0, 1)).unbounded_sol[0][1],
        lambda p: optimize.least_squares(lambda x: x * p - 1, P, jac_sparsity=np.eye(3)).jac.sum(),
        lambda p: optimize.curve_fit(exponential, T, p[0] * T, full_output=True)[2]["fjac"][0, 0],
        lambda p: optimize.basinhopping(bowl(p), [0, 0], 1, seed=0).lowest_optimization_result.jac[
            0
        ],
    ],
)
def test_what_a_solver_reports_on_the_side_is_no_constant(f):
    with pytest.raises(rg.CompileError, match="has no derivative"):
        rg.grad(f)(P)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: optimize.minimize_scalar(lambda x: abs(x - k) + x * x / 9).x,
        lambda k: optimize.minimize_scalar(lambda x: np.sum(abs(x * T - k))).fun,
        lambda k: optimize.fmin(lambda x: abs(x[0]) + (x[0] - k / 4) ** 2, [1], disp=False)[0],
    ],
    ids=["place", "least absolute deviations", "lasso"],
)
def test_a_minimum_at_a_kink_is_an_error(f):
    with pytest.raises(np.linalg.LinAlgError, match="kink"):
        rg.grad(f)(1.0)


@pytest.mark.heavy
def test_a_limit_binds_though_the_solver_stops_short_of_it():
    def place(p):
        bounds = [(0, p[0]), (0, 9)]
        return optimize.minimize(
            lambda x: np.sum((x - p[1]) ** 2),
            [0.1, 0.1],
            method="trust-constr",
            bounds=bounds,
            tol=1e-4,
        ).x

    np.testing.assert_allclose(rg.jacobian(place)(P), np.eye(2, 3), atol=1e-9)


def test_a_minimum_that_is_not_unique_has_a_derivative():
    def least(k):
        return optimize.minimize(lambda x: np.cosh(x[0] - x[1]) * k, [0.0, 1.0]).fun

    assert rg.grad(least)(2.0) == pytest.approx(1)


def test_the_sum_of_repeated_eigenvalues_has_a_derivative():
    def lowest(k):
        a = sparse.diags_array(k * np.array([1.0, 1, 3, 4, 5, 6]), format="csc")
        return linalg.eigsh(a, 2, sigma=0)[0].sum()

    assert rg.grad(lowest)(2.0) == pytest.approx(2)


@pytest.mark.parametrize(
    "f",
    [
        lambda k: optimize.brentq(lambda x: np.sign(x - k) + x / 10, -3, 3),
        lambda k: optimize.fsolve(lambda x: x * x + k, 1.0, full_output=True)[0][0],
        lambda k: optimize.minimize(lambda x: np.cosh(x[0] - k), [9.0], options={"maxiter": 1}).fun,
        lambda k: linalg.cg(symmetric([k, 1, 1]), T[:6], maxiter=1)[0][0],
    ],
    ids=["jump", "no root", "cut short", "cg"],
)
def test_a_solve_that_fails_is_an_error(f):
    with pytest.raises(np.linalg.LinAlgError):
        rg.grad(f)(1.0)


@pytest.mark.heavy
def test_large_systems_need_no_dense_matrix():
    n = 6000

    def ring(k):
        a = sparse.diags_array(
            [-np.ones(n - 1), np.full(n, 2.0) + k, -np.ones(n - 1)], offsets=[-1, 0, 1]
        )
        return linalg.cg(a, np.ones(n), rtol=1e-10)[0][n // 2]

    def string(load):
        def residual(u):
            return np.r_[0, u[:-1]] - 2 * u + np.r_[u[1:], 0] + load

        x = np.arange(1.0, 2000)
        return rg.implicit(residual, rg.stop_gradient(load) * x * (2000 - x) / 2)[999]

    assert rg.grad(ring)(0.5) == pytest.approx(-4)
    assert rg.grad(string)(2.0) == pytest.approx(500_000)
