import inspect
import pickle
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from operands import Spring, diffuse, diffuse_with, gather, positives, spring_energy

import retrograd as rg

wrap = rg.interop.jax.wrap
ours, theirs = wrap(diffuse), partial(diffuse_with, jnp)
U = np.random.default_rng(0).standard_normal((3, 6))


@pytest.fixture(autouse=True)
def doubles():
    jax.config.update("jax_enable_x64", True)


def assert_close(found, expected, rtol=1e-11):
    same = partial(np.testing.assert_allclose, rtol=rtol, atol=rtol, strict=True)
    jax.tree.map(same, found, expected)


def total(f):
    return lambda u, nu: jnp.sum(f(u, nu) ** 3)


TRANSFORMS = {
    "plain": lambda f: f,
    "grad": lambda f: jax.grad(total(f), (0, 1)),
    "jvp": lambda f: lambda u, nu: jax.jvp(f, (u, nu), (2 * u, nu)),
    "vmap": lambda f: lambda u, nu: jax.vmap(f, (1, None))(jnp.asarray(U).T, nu),
    "vmap of grad": lambda f: lambda u, nu: jax.vmap(jax.grad(total(f)), (None, 0))(u, u),
    "grad of vmap": lambda f: lambda u, nu: jax.grad(total(jax.vmap(f, (0, None))), 1)(U, nu),
    "hessian": lambda f: jax.hessian(total(f), (0, 1)),
    "reverse twice": lambda f: jax.jacrev(jax.grad(total(f), 1)),
    "forward twice": lambda f: jax.jacfwd(jax.jacfwd(f, 1)),
    "reverse of forward": lambda f: jax.jacrev(jax.jacfwd(f, 1)),
    "scan": lambda f: jax.grad(
        total(lambda u, nu: jax.lax.fori_loop(0, 2, lambda _, u: f(u, nu), u))
    ),
}


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms_agree_with_jax_own(transform):
    u = jnp.asarray(U[0])
    expected = jax.jit(transform(theirs))(u, 0.2)
    assert_close(jax.jit(transform(ours))(u, 0.2), expected)
    assert_close(transform(ours)(u, 0.2), expected)
    assert_close(np.asarray(u), U[0])


def test_the_default_precision():
    jax.config.update("jax_enable_x64", False)
    u = jnp.asarray(U[0])
    assert_close(*(jax.jit(jax.grad(total(f), (0, 1)))(u, 0.2) for f in (ours, theirs)), 1e-5)
    cube = jax.jit(jax.value_and_grad(wrap(lambda x: np.float64(x) ** 3)))
    assert_close(cube(2.0), (np.float32(8), np.float32(12)))


def test_structures_and_integers():
    x, where = jnp.asarray(U[0]), jnp.array([3, 3, 0])
    expected = {"picked": x[where] ** 2, "total": jnp.sum(x**3), "best": jnp.argmax(x)}
    assert_close(jax.jit(wrap(gather))(x, where=where), expected)
    assert_close(jax.jit(jax.grad(lambda x: wrap(gather)(x, where)["total"]))(x), 3 * x**2)
    slope = jax.jit(jax.grad(lambda k: wrap(spring_energy)(Spring(k), x)))(2.0)
    assert_close(slope, 0.5 * jnp.sum((x - 1) ** 2))


def test_a_traced_count_and_an_empty_batch():
    assert_close(jax.jit(ours)(U[0], 0.2, 4), theirs(jnp.asarray(U[0]), 0.2, 4))
    assert jax.vmap(ours, (0, None))(U[:0], 0.2).shape == (0, 6)


@pytest.mark.parametrize(
    "result_shape", [(2,), jax.ShapeDtypeStruct((2,), float), lambda x: (len(x) - 1,)]
)
def test_a_shape_that_depends_on_contents(result_shape):
    squares = wrap(positives, result_shape)
    gradient = jax.jit(jax.grad(lambda x: squares(x).sum()))(jnp.array([1.0, -2.0, 3.0]))
    assert gradient.tolist() == [2, 0, 6]


def test_an_unknown_or_wrong_shape_is_an_error():
    x = jnp.array([1.0, -2.0, 3.0])
    assert wrap(positives)(x).tolist() == [1, 9]
    with pytest.raises(TypeError, match="give result_shape"):
        jax.jit(wrap(positives))(x)
    with pytest.raises(ValueError, match=r"have ranks \[1\]"):
        wrap(positives, (2, 2))(x)
    with pytest.raises(Exception, match="Incorrect output shape"):
        jax.jit(wrap(positives, (3,)))(x).block_until_ready()


def test_it_keeps_its_identity_and_travels():
    assert (ours.__name__, ours.__doc__) == ("diffuse", diffuse.__doc__)
    assert inspect.signature(ours) == inspect.signature(diffuse)
    assert_close(pickle.loads(pickle.dumps(ours))(U[0], 0.2), ours(U[0], 0.2))


@pytest.mark.parametrize("stage", [lambda f: f, jax.jit])
def test_outside_values_cannot_change_between_the_passes(stage):
    scale, table = 2.0, np.ones(1)
    run = stage(wrap(lambda x: scale * table[0] * x * x))

    def pullback():
        return jax.block_until_ready(jax.vjp(run, 1.0))[1]

    pullbacks = [pullback()]
    scale = 3.0
    pullbacks.append(pullback())
    table[0] = 5.0
    assert pullback()(1.0) == (30,)
    for stale in pullbacks:
        with pytest.raises((RuntimeError, ValueError), match="changed since its forward pass"):
            jax.block_until_ready(stale(1.0))
