"""What the tests of linear algebra share."""

import copy

import checks
import differential
import numpy as np

import retrograd as rg


def sample(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


def positive_definite(*shape):
    """Its upper triangle is noise, which NumPy never reads."""
    a = sample(*shape)
    return a @ a.mT + np.eye(shape[-1]) + np.triu(sample(*shape, seed=1), 1) / 10


def assert_like_numpy(f, *args, compiled=False):
    """The same types, dtypes, shapes and values. Small cases are quicker to interpret."""
    want = f(*copy.deepcopy(args))
    _assert_alike(rg.jit(f)(*args) if compiled else differential.run(f, *args), want)


def _assert_alike(got, want):
    assert type(got) is type(want)
    if isinstance(want, tuple):
        for pair in zip(got, want, strict=True):
            _assert_alike(*pair)
    else:
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        checks.agree(got, want, 1e-4 if want.dtype == np.float32 else 1e-11)


def check_derivatives(f, *args):
    """By every argument, against differences. A Hessian product runs the rules of both modes."""
    case = checks.Case(f, lambda: copy.deepcopy(args), tuple(range(len(args))))
    checks.check_gradient(case)
    checks.check_hvp(case)
    return case


def compiled_ir(f, *args, argnums=None):
    return rg.explain(f, *args, argnums=argnums).ir
