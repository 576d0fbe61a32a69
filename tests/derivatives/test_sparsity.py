"""Patterns that are found, and colourings. Dense derivatives and known patterns are the oracles."""

import numpy as np
import pytest
from scipy import sparse

import retrograd as rg
from retrograd.dispatch.derivatives.colouring import StarColouring
from retrograd.dispatch.derivatives.patterns import find_pattern


def scattered(seed, shape, density):
    return np.random.default_rng(seed).random(shape) < density


@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(700, dtype=bool) | np.eye(700, k=33, dtype=bool),
        scattered(0, (900, 1100), 0.002),
        scattered(1, (9, 70), 0.5),
        np.zeros((3, 0), bool),
        np.zeros((4, 9), bool),
    ],
    ids=["banded", "scattered", "wide", "empty", "zero"],
)
def test_a_pattern_is_found_exactly(matrix):
    found = find_pattern(lambda columns: columns @ matrix.T.astype(float) > 0, matrix.shape)
    np.testing.assert_array_equal(found.toarray(), matrix)


def test_a_dense_row_takes_few_questions():
    n, asked = 20_000, []
    matrix = sparse.vstack([sparse.eye_array(n), np.ones((1, n))]).tocsr()

    def reach(columns):
        asked.append(len(columns))
        return (matrix @ columns.T).T > 0

    assert (find_pattern(reach, matrix.shape) != matrix).nnz == 0
    assert sum(asked) < n / 20


@pytest.mark.parametrize("seed", range(20))
def test_a_star_colouring_recovers_every_entry(seed):
    matrix = scattered(seed, (40, 40), seed / 100) * np.random.default_rng(seed).random((40, 40))
    matrix += matrix.T
    colouring = StarColouring.of(matrix)
    compressed = (colouring.colours == np.arange(colouring.count)[:, None]) @ matrix
    np.testing.assert_array_equal(colouring.expand(compressed).toarray(), matrix)


def test_an_arrowhead_has_two_colours():
    matrix = np.eye(50)
    matrix[7] = matrix[:, 7] = 1
    assert StarColouring.of(matrix).count == 2


def products(u):
    return u[2:] * u[:-2]


def arrow(u):
    return u[0] * np.sum(u[1:] ** 3)


@pytest.mark.parametrize("interpreted", ["0", "1"])
def test_a_pattern_does_not_come_from_values(monkeypatch, interpreted):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", interpreted)
    found = rg.jacobian(products, sparsity="auto")
    assert found(np.zeros(12)).nnz == 20
    u = np.arange(1.0, 31.0)
    wanted = sparse.diags_array([u[2:], u[:-2]], offsets=[0, 2], shape=(28, 30))
    np.testing.assert_array_equal(found(u).toarray(), wanted.toarray())


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("interpreted", ["1", "0"])
def test_a_sparse_hessian(monkeypatch, interpreted):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", interpreted)
    found, u = rg.hessian(arrow, sparsity="auto"), np.arange(1.0, 21.0)
    assert found(0 * u).nnz == 3 * 19
    wanted = np.diag(np.r_[0, 6 * u[1:]])
    wanted[0, 1:] = wanted[1:, 0] = 3 * u[1:] ** 2
    np.testing.assert_array_equal(found(u).toarray(), wanted)
    np.testing.assert_array_equal(rg.hessian(arrow, sparsity=wanted)(u).toarray(), wanted)


def looked_up(u, at):
    u *= 2
    return u[at] ** 2


def test_another_path_has_another_pattern_and_the_call_happens_once():
    found = rg.jacobian(looked_up, sparsity="auto")
    for at in np.arange(10), np.arange(10)[::-1].copy(), np.array([3, 3]):
        u = np.arange(1.0, 11.0)
        matrix = found(u, at)
        assert u.tolist() == list(range(2, 22, 2))
        np.testing.assert_array_equal(matrix.toarray(), np.diag(4 * u)[at])
        assert matrix.nnz == len(at)


@pytest.mark.heavy
def test_zeros_of_a_matrix_hide_nothing_and_a_sum_is_taken_by_rows():
    def constraints(u, a):
        return np.concatenate((a @ u[:6], u[6:] ** 2, np.array([np.sum(u)])))

    u = np.ones(300)
    found = rg.jacobian(constraints, sparsity="auto")(u, np.zeros((6, 6)))
    assert found.nnz == 36 + 294 + 300
    np.testing.assert_array_equal(found @ u, np.r_[np.zeros(6), np.full(294, 2), 300])


def test_marks_do_not_spoil_a_solvers_jacobian(monkeypatch):
    monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
    found = rg.jacobian(lambda x: rg.implicit(lambda y: y**3 - x**3, 1 * x), sparsity="auto")
    np.testing.assert_allclose(found(np.arange(1.0, 4.0)).toarray(), np.eye(3), atol=1e-14)


@pytest.mark.heavy
def test_a_rule_that_hides_an_entry_is_an_error():
    square = rg.custom_jvp(lambda x: x * x)
    square.defjvps(lambda tangent, result, x: np.nan_to_num(2 * x * tangent))
    with pytest.raises(ValueError, match="missed some entries"):
        rg.jacobian(lambda x: square(x) + x[::-1], sparsity="auto")(np.arange(1.0, 13.0))
