"""No rule loses an argument: each is used, or else the call is refused."""

import ast
import inspect
import subprocess
import sys
import textwrap
from functools import partial
from importlib import import_module

import numpy as np
import pytest
from scipy import fft, interpolate, linalg, signal
from scipy.spatial import distance

import retrograd as rg
from retrograd.interpreted import registry

X = np.random.default_rng(0).uniform(0.3, 1.3, (5, 5)) + 3 * np.eye(5)
T = np.linspace(0.1, 1, 5)


def bindings():
    for name in ("integrate", "ndimage", "optimize", "sparse.linalg", "special", "stats"):
        import_module(f"scipy.{name}")
    registry.load()
    return [*registry.rules.values(), *registry.methods.values()]


LOADING_EVERY_RULE = """
import scipy.fftpack, scipy.signal, scipy.stats
from retrograd.interpreted import registry

class Once(dict):
    def update(self, rules):
        assert self.keys().isdisjoint(rules), [each.target for each in rules.values()]
        super().update(rules)

registry.rules = Once(registry.rules)
registry.load()
assert len(registry.rules) > 500
"""


@pytest.mark.heavy
def test_no_function_has_two_rules():
    """The later one would hide the other."""
    subprocess.run([sys.executable, "-c", LOADING_EVERY_RULE], check=True)


def test_every_rule_reads_every_parameter():
    rules = {inspect.unwrap(each.rule) for each in bindings()}
    rules = {each.func if type(each) is partial else each for each in rules}
    unread = []
    for rule in rules:
        if (
            inspect.isfunction(rule)
            and "<" not in rule.__name__
            and "sparse" not in rule.__module__
        ):
            (tree,) = ast.parse(textwrap.dedent(inspect.getsource(rule))).body
            read = {each.id for each in ast.walk(tree) if isinstance(each, ast.Name)}
            unread += [(rule, name) for name in inspect.signature(rule).parameters.keys() - read]
    assert not unread


def test_every_rule_has_the_real_defaults():
    """An argument that equals its default is not passed on."""
    wrong = []
    for each in bindings():
        for name, real in each.real.parameters.items() if each.real else ():
            own = each.own.parameters.get(name)
            if own and isinstance(real.default, str | int | float) and own.default is not own.empty:
                wrong += [(each.target, name)] * (own.default not in (real.default,))
    assert not wrong


def in_place(x):
    y = x * 3
    np.round(y, 1, y)
    return y * x + np.take(x, [1, 0, 2, 2, 4], 0, np.empty((5, 5)))


def layouts(x):
    turned = x.T * 2
    turned.ravel()[0] = 7  # a copy, since the product is laid out as its operand is
    whole = np.array(x, order="F")
    whole.T.reshape(-1)[1] = 5  # a view
    parts = turned, whole, np.asfortranarray(x), x.T.copy(), np.copy(x.T), x.astype(float, "F")
    return sum(k * each.ravel("K") for k, each in enumerate(parts, 1)) / 9


# Arguments by position, where a rule could mistake one for another, and rare ones by name.
CALLS = [
    in_place,
    layouts,
    lambda x: linalg.solve(x, T, True, False, False, True, "sym"),
    lambda x: linalg.solve(x, T, False, False, False, True, "gen", True),
    lambda x: linalg.solve(b=T, a=x, assume_a="pos", lower=True, overwrite_b=False),
    lambda x: linalg.solve_triangular(x, T, "T", True, True, False, False),
    lambda x: linalg.solveh_banded(x[:2] + 4 * np.eye(2, 1), T, False, False, True),
    lambda x: linalg.lu_solve(linalg.lu_factor(x, False, False), T, 1),
    lambda x: linalg.qr(x[:, :2], False, None, "economic")[0],
    lambda x: linalg.eig(x, None, False, False).real.sum(),
    lambda x: linalg.norm(x, 1, 0, True, False),
    lambda x: np.unique(np.r_[x, x], False, False, False, 0),
    lambda x: np.std(x, 0, None, None, 1, True) + x.max(1, None, True, 1.0) + x.clip(1, max=3),
    lambda x: np.cross(x[:3, :3], x[2:, 2:], 0, 1, 0) + np.reshape(x[:3, :3], (3, 3), "F"),
    lambda x: np.trace(x, 1, 1, 0) + np.full_like(x, x[0, 0], None, "K", True, 3),
    lambda x: np.fft.fftn(x, (-1, 3), (0, 1), "forward") + fft.fft2(x, (5, 3), (0, 1), None, False),
    lambda x: fft.dct(x, 2, None, 0, "ortho", False, 1, False) + fft.dstn(x, 3, (5, -1)) / 9,
    lambda x: signal.fftconvolve(x, x[:2], "same", 0) / 9 + signal.convolve(x, x, "same", "fft"),
    lambda x: interpolate.make_interp_spline(T, x, 3, None, "natural", 1)(T / 2 + 0.1),
    lambda x: interpolate.RectBivariateSpline(T, T, x, kx=1, ky=2)(T / 2, T / 3),
    lambda x: (
        distance.cdist(x, x.T, "correlation", w=T) + distance.cdist(x, x.T, "seuclidean", V=T)
    ),
    lambda x: distance.pdist(x, "chebyshev", w=T > 0.5) + distance.pdist(x, "mahalanobis", VI=x),
    lambda x: np.subtract.reduce(x, initial=x[0, 0]) + np.divide.reduce(x, 1, initial=2.0),
    lambda x: np.random.default_rng(0).choice(x, 3, False, T / T.sum(), 1),
]
COMPILED_LEAVES = [
    lambda x: linalg.cho_solve(linalg.cho_factor(x, True, False), T),
    lambda x: linalg.eigh(x, X + X.T, lower=False, subset_by_value=(0.2, 9), driver="gvx")[1],
    lambda x: linalg.eigh_tridiagonal(x[0], x[1, 1:], False, "i", (1, 2))[1],
    lambda x: np.linalg.eigh(x[:3, :3], "U")[1] + np.linalg.svd(x[:3, :3])[0],
    lambda x: linalg.pinv(x[:, :3], rtol=1e-3),
]


@pytest.mark.parametrize("f", CALLS, ids=map(str, range(len(CALLS))))
def test_rules_give_the_real_functions_value(agrees, f):
    agrees(f, X, second=False)


@pytest.mark.heavy
@pytest.mark.parametrize("f", COMPILED_LEAVES, ids=map(str, range(len(COMPILED_LEAVES))))
def test_so_do_the_compilers(agrees, f):
    agrees(f, X, second=False)


BATCHES = [
    lambda x: linalg.solve_discrete_lyapunov(x / 9, x.mT),
    lambda x: linalg.solveh_banded(x[:, :2] + np.array([[0], [5]]), x),
    lambda x: linalg.solve_triangular(x, x[0]),
    lambda x: linalg.lu_factor(x)[0],
    lambda x: linalg.lstsq(x, x.mT)[0],
    lambda x: linalg.solve_sylvester(x, x, x.mT) + linalg.solve_continuous_lyapunov(x, x.mT),
    lambda x: linalg.qr(x)[1],
]


@pytest.mark.heavy(keep=2)
@pytest.mark.skipif(not hasattr(linalg.lu_factor, "__wrapped__"), reason="SciPy has no batches")
@pytest.mark.parametrize("f", BATCHES, ids=map(str, range(len(BATCHES))))
def test_a_batch_of_matrices_is_not_taken_for_one(agrees, f):
    agrees(f, np.array([X[k : k + 3, k : k + 3] for k in range(3)]), second=False)


def test_a_batch_that_scipy_does_not_hand_on_is_refused(agrees):
    with pytest.raises((rg.CompileError, ValueError)):  # the second is that of an older SciPy
        rg.grad(lambda x: linalg.solve_banded((1, 1), x, x).sum())(np.stack([X[:3, :3]] * 3))


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda x: linalg.qr(x, False, None, "full", True)[0], "pivoting"),
        (lambda x: linalg.eigh(x, X + X.T, type=2)[0], "type"),
        (lambda x: linalg.eig(x, None, True)[1].real, "left"),
        (lambda x: interpolate.splrep(T, x[0], xb=-1.0)[1], "xb"),
    ],
)
def test_an_argument_that_a_rule_does_not_take_is_refused(agrees, f, name):
    with pytest.raises(rg.CompileError, match=f"not given `{name}`"):
        rg.grad(lambda x: f(x).sum())(X)
