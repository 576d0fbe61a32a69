"""Initial-value problems. Values are judged by SciPy, and derivatives by closed forms or by
differences at tight tolerances."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, interpolate, linalg

import retrograd as rg
from retrograd.interpreted.rules.callbacks import Callback

pytestmark = [pytest.mark.interpreted, pytest.mark.filterwarnings("ignore::UserWarning")]

TIGHT = {"rtol": 1e-9, "atol": 1e-11}
T = np.linspace(0, 2, 7)


@pytest.fixture(params=["interpreted", "compiled"])
def callbacks(request, monkeypatch):
    """For "compiled", a callback that falls back fails the test."""
    if request.param == "interpreted":
        monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    else:
        monkeypatch.setattr("retrograd.interpreted.rules.callbacks.call", None)
        monkeypatch.setattr(Callback, "plain", None)


@pytest.fixture
def uncompiled(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")


def differences(f, x, h=1e-5):
    return np.array([(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(len(x))]).T


def relaxation(p, method, **options):
    def slope(t, y, forcing):
        return [y[1], p[0] * (1 - y[0] ** 2) * y[1] - y[0] + forcing * np.cos(t)]

    return integrate.solve_ivp(slope, (0, 2), [2.0, p[2]], method, args=(p[1],), **options)


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("method", ["BDF", "Radau", "LSODA", "RK23", "RK45", "DOP853"])
def test_each_method_has_scipys_steps_and_the_solutions_derivative(callbacks, method):
    p = np.array([3.0 if method[:2] in ("RK", "DO") else 400.0, 0.5, 0.1])
    for options in {}, {"rtol": 1e-5, "max_step": 0.05, "first_step": 1e-4}:
        wanted = relaxation(p, method, **options)
        found = rg.vjp(lambda p: relaxation(p, method, **options).y, p)[0]  # noqa: B023
        np.testing.assert_allclose(found, wanted.y, rtol=1e-5, atol=1e-7)
    found = rg.jacobian(lambda p: relaxation(p, method, t_eval=T, rtol=1e-7, atol=1e-9).y[0])(p)
    wanted = differences(
        lambda p: relaxation(p, "LSODA", t_eval=T, rtol=1e-12, atol=1e-13).y[0], p, 1e-3
    )
    np.testing.assert_allclose(found, wanted, atol=2e-5 * np.abs(wanted).max())


@dataclass
class Decay:
    rate: float

    def slope(self, y, t):
        return -self.rate * y


@pytest.mark.heavy(keep=1)
def test_odeint_with_a_method_and_times_that_move(callbacks):
    def last(p):
        return integrate.odeint(Decay(p[0]).slope, p[1], [p[2], 1.0, 1.0, p[3]])[-1, 0]

    def exact(p):
        return p[1] * np.exp(-p[0] * (p[3] - p[2]))

    p = np.array([1.3, 2.0, 0.2, 1.7])
    value, gradient = rg.value_and_grad(last)(p)
    assert value == pytest.approx(last(p), rel=1e-12)
    np.testing.assert_allclose(gradient, differences(exact, p), rtol=1e-6)


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("method", ["BDF", "RK45"])
def test_second_order_backwards_in_time(uncompiled, method):
    def first(k):
        return integrate.solve_ivp(lambda t, y: -k * y * y, (1, 0), [0.5], method, rtol=1e-6).y[
            0, -1
        ]

    assert rg.hessian(first)(0.8) == pytest.approx(2 / 1.2**3, rel=1e-3)


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_a_dense_output_keeps_the_values_that_its_function_had(uncompiled, method):
    def total(p):
        found = []
        for k in p[:2]:
            slope = lambda t, y: -k * y  # noqa: B023, E731
            found.append(
                integrate.solve_ivp(
                    slope, (0, 2), [1.0], method, None, True, rtol=1e-6, atol=1e-8
                ).sol
            )
        return found[0](p[2])[0] + found[1](T).sum()

    p = np.array([1.0, 2.0, 0.7])
    wanted = differences(lambda p: np.exp(-p[0] * p[2]) + np.exp(-p[1] * T).sum(), p)
    np.testing.assert_allclose(rg.grad(total)(p), wanted, rtol=1e-4)


@pytest.mark.heavy
def test_a_term_that_is_switched_off_is_still_resolved(uncompiled):
    def last(a):
        slope = lambda t, y: -y + a * np.sin(90 * t)  # noqa: E731
        return integrate.solve_ivp(slope, (0, 2), [1.0], rtol=1e-7, atol=1e-9).y[0, -1]

    wanted = (np.sin(180) - 90 * np.cos(180) + 90 * np.exp(-2)) / (1 + 90**2)
    assert rg.grad(last)(0.0) == pytest.approx(wanted, rel=1e-3)


def laplacian(u):
    return np.concatenate((u[1:], np.zeros(1))) - 2 * u + np.concatenate((np.zeros(1), u[:-1]))


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize(("method", "n"), [("RK45", 20), ("BDF", 300), ("LSODA", 70)])
def test_modes_that_the_solution_does_not_excite(callbacks, method, n):
    weights, matrix = np.cos(np.arange(n) ** 2), n * n * np.array([laplacian(x) for x in np.eye(n)])

    def seen(u0):
        found = integrate.solve_ivp(
            lambda t, u: n * n * laplacian(u), (0, 0.3), u0, method, rtol=1e-6
        )
        return weights @ found.y[:, -1]

    found = rg.grad(seen)(np.sin(np.pi * np.arange(1, n + 1) / (n + 1)))
    wanted = weights @ linalg.expm(0.3 * matrix)
    np.testing.assert_allclose(found, wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.heavy(keep=0)
@pytest.mark.parametrize("method", ["RK45", "BDF"])
def test_complex_states(uncompiled, method):
    def phase(g):
        slope = lambda t, z: 1j * g * np.abs(z) ** 2 * z  # noqa: E731
        return integrate.solve_ivp(slope, (0, 1), [1 + 1j], method, rtol=1e-7).y[0, -1].real

    assert rg.grad(phase)(0.4) == pytest.approx((2j * (1 + 1j) * np.exp(0.8j)).real, rel=1e-4)


@pytest.mark.heavy
@pytest.mark.parametrize("callbacks", ["compiled"], indirect=True)
def test_a_forcing_that_is_interpolated_compiles(callbacks):
    def total(u):
        line, spline = interpolate.interp1d(T, u), interpolate.CubicSpline(T, u * u)
        return integrate.odeint(lambda y, t: [line(t) + spline(t)], 0.0, [0, 1.5])[-1, 0]

    def exact(u):
        curves = interpolate.make_interp_spline(T, u, 1), interpolate.CubicSpline(T, u * u)
        return sum(each.integrate(0, 1.5) for each in curves)

    np.testing.assert_allclose(rg.grad(total)(np.cos(T)), differences(exact, np.cos(T)), atol=1e-3)


def lockdown(p):
    """The rate of a decay changes at a time."""
    slope = lambda t, y: -(p[0] if t < p[1] else 3 * p[0]) * y  # noqa: E731
    return slope, lambda p, t: np.exp(-p[0] * (t + 2 * np.maximum(t - p[1], 0)))


def threshold(p):
    """It changes at a level."""
    slope = lambda t, y: -np.where(y > p[1] / 2, p[0], 3 * p[0]) * y  # noqa: E731
    return slope, lambda p, t: np.exp(-np.maximum(p[0] * t, 3 * p[0] * t + 2 * np.log(p[1] / 2)))


def doses(p):
    """An infusion runs for the first part of each period."""

    def given(p, t):
        return 1 + p[0] * (t // p[1] * 0.3 + np.minimum(t % p[1], 0.3))

    return lambda t, y: [p[0] * (t % p[1] < 0.3)], given


def tank(p):
    """It drains until it is empty."""
    slope = lambda t, y: [-p[0] * p[1] if y[0] > 0 else 0]  # noqa: E731
    return slope, lambda p, t: np.maximum(1 - p[0] * p[1] * t, 0)


@pytest.mark.heavy
@pytest.mark.parametrize(
    ("model", "method"),
    [(lockdown, "RK45"), (threshold, "BDF"), (threshold, "RK45"), (doses, "LSODA"), (tank, "RK45")],
)
def test_a_jump_of_the_slope_moves(uncompiled, model, method):
    def total(p):
        limits = {"rtol": 1e-7, "atol": 1e-9, "max_step": 0.1}
        return integrate.solve_ivp(model(p)[0], (0, 2), [1.0], method, T, **limits).y[0] @ T

    p, v = np.array([1.1, 0.78]), np.array([0.6, -1.0])

    def exact(p):
        return differences(lambda p: model(p)[1](p, T) @ T, p)

    np.testing.assert_allclose(rg.grad(total)(p), exact(p), rtol=1e-3)
    np.testing.assert_allclose(rg.hvp(total, (p,), v), differences(exact, p, 1e-3) @ v, 3e-3, 1e-4)


def test_a_solution_that_slides_along_a_jump_is_refused(uncompiled):
    def speed(mu):
        slope = lambda t, v: 0.1 - mu * np.sign(v)  # noqa: E731
        return integrate.solve_ivp(slope, (0, 1.1), [1.0], atol=1e-3).y[0, -1]

    with pytest.raises(rg.CompileError, match="slides along a jump"):
        rg.grad(speed)(1.2)


def test_a_failure_may_be_handled_but_not_differentiated(uncompiled):
    def blow_up(k, is_careful):
        found = integrate.solve_ivp(lambda t, y: k * y * y, (0, 2), [1.0])
        return k * k if is_careful and not found.success else found.y[0, -1]

    assert rg.grad(blow_up)(3.0, True) == 6
    with pytest.raises(np.linalg.LinAlgError, match="`solve_ivp` failed"):
        rg.grad(blow_up)(3.0, False)


@pytest.mark.parametrize(
    ("integral", "at", "wanted"),
    [
        (lambda p: integrate.quad(lambda x: 1.0 * (x < p), 0, 2, points=[p])[0], 0.7, 1),
        (lambda p: integrate.quad(lambda x: p * np.sin(99 * x), 0, np.pi)[0], 0.0, 2 / 99),
        (
            lambda p: integrate.quad(lambda x, p: np.exp(-p * x * x), -np.inf, np.inf, p)[0],
            np.pi,
            -0.5 / np.pi,
        ),
    ],
    ids=["jump", "zero", "infinite"],
)
def test_integrals(uncompiled, integral, at, wanted):
    assert rg.grad(integral)(at) == pytest.approx(wanted, rel=1e-7)
