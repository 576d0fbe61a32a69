"""`einsum` and `tensordot`, and the blocks that `ix_` selects, against NumPy."""

import random

import numpy as np
import pytest
from differential import agrees, translated
from linear_algebra import assert_like_numpy, check_derivatives, sample

import retrograd as rg


def einsum_of(subscripts, optimize=False):
    return lambda *operands: np.einsum(subscripts, *operands, optimize=optimize)


def random_contraction(rng):
    """Some have extents that stretch or clash, or subscripts that NumPy rejects."""
    extents = {label: rng.choice([0, 1, 2, 2, 3, 3, 5, 5]) for label in "ijkB"}
    terms, operands = [], []
    for seed in range(rng.randint(1, 3)):
        labels = rng.choices("ijkB", k=rng.randint(0, 3))
        shape = [extents[k] if rng.random() < 0.93 else rng.randint(1, 2) for k in labels]
        if rng.random() < 0.25:
            at = rng.randint(0, len(labels))
            labels.insert(at, "...")
            shape[at:at] = rng.choice([(), (2,), (3, 2), (3, 1)])
        terms.append("".join(labels))
        dtype = rng.choice(["f8", "f8", "f4", "i1", "?"])
        operands.append(np.asarray(np.round(4 * sample(*shape, seed=seed))).astype(dtype))
    used = sorted(set("".join(terms)) - {"."}) + ["..."] * (rng.random() < 0.9)
    kept = [k for k in rng.sample(used, len(used)) if k == "..." or rng.random() < 0.5]
    return ", ".join(terms) + rng.choice(["", *[" -> " + "".join(kept)] * 3]), operands


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("seed", range(6))
def test_random_subscripts(seed):
    rng = random.Random(seed)
    for _ in range(25):
        subscripts, operands = random_contraction(rng)
        agrees(einsum_of(subscripts), tuple(operands))


def test_a_chain_is_taken_in_pairs_when_asked():
    operands = sample(6, 5), sample(5, 7), sample(7, 7), sample(7, 2)
    assert_like_numpy(einsum_of("ij,jk,kk,kl->li", optimize=True), *operands, compiled=True)


def test_a_rearrangement_is_a_view():
    def write_through(a):
        np.einsum("ij->ji", a)[0] = 1

    def write_to_the_diagonal(a):
        np.einsum("ii->i", a)[0] = 1

    agrees(write_through, (sample(5, 6),))
    with pytest.raises(rg.CompileError):
        rg.jit(write_to_the_diagonal)(sample(5, 5))


def test_subscripts_as_lists_are_refused():
    with pytest.raises(rg.CompileError, match="as a string"):
        translated(lambda a: np.einsum(a, [0, 1]), sample(5, 6))


@pytest.mark.heavy(keep=3)
@pytest.mark.parametrize("axes", [0, 1, 2, (2, 0), (0, 0), ((1, -1), (1, 0)), ((0, 1), (0,))])
def test_tensordot(axes):
    agrees(
        lambda a, b: np.tensordot(a, b, axes),
        (sample(2, 5, 5), sample(5, 5, 3)),
        (sample(2, 0, 5), sample(5, 0, 3)),
        (np.ones((5, 5, 5), np.int32), np.ones((5, 5, 5), np.int8)),
        rtol=1e-11,
    )


def test_a_full_tensordot_has_no_axes():
    agrees(lambda a: (np.tensordot(a, a), np.tensordot(a, a.T, [[0, 1], [1, 0]])), (sample(5, 6),))


def test_blocks_of_rows_and_columns():
    def add_block(a, rows, mask):
        a[np.ix_(rows, mask)] += 1
        return a[np.ix_([0, 2], range(1, 4))], a[np.ix_((), rows)], np.ix_(rows, rows, mask)

    mask = np.array([True, False, True, True, False])
    agrees(add_block, *((sample(5, 5), np.array(rows), mask) for rows in ([3, 0, 3], [1, 7])))
    agrees(lambda a: np.ix_(a), (np.ones((2, 2), int),))


@pytest.mark.heavy
def test_derivatives():
    def energy(f, c):
        strain = np.einsum("nki,nkj->nij", f, f) - np.eye(2)
        stress = np.tensordot(strain, c, 2)
        return np.einsum("nij,nij", stress, strain) + np.sum(np.einsum("...ii", strain) ** 2)

    check_derivatives(energy, sample(6, 2, 2), sample(2, 2, 2, 2))


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("bij,bkj->bki", [(5, 6, 7), (1, 8, 7)]),
        ("ij,kl,jk->il", [(5, 6), (7, 8), (6, 7)]),
        ("ijk,jkl->li", [(5, 6, 7), (1, 7, 8)]),
    ],
)
def test_what_is_a_matrix_product_goes_to_blas(subscripts, shapes):
    operands = [sample(*shape, seed=k) for k, shape in enumerate(shapes)]
    assert_like_numpy(einsum_of(subscripts), *operands, compiled=True)
    assert "gemm" in rg.explain(einsum_of(subscripts), *operands).ir
