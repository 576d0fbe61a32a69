"""Sparse matrices and their solvers, in both tiers, against SciPy and differences of it."""

import numpy as np
import pytest
from checks import Case, agree, check_hvp, check_jvp, check_lanes, wiggle
from scipy import sparse
from scipy.sparse import linalg

import retrograd as rg

N = 5
ROWS = np.array([0, 1, 2, 3, 4, 0, 1, 3, 4, 0, 2])  # one place repeats
COLUMNS = np.array([0, 1, 2, 3, 4, 2, 0, 1, 2, 2, 4])
ENTRIES = np.array([3.0, 4.0, 3.5, 5.0, 4.5, 0.0, -0.7, 0.4, 0.9, 0.0, -1.1])  # zeros have slopes
FIXED = sparse.csr_array((np.arange(1.0, 12), (COLUMNS, ROWS)))
VECTOR, BLOCK = wiggle((N,)), wiggle((N, 2), 1.0)


@pytest.fixture(params=["compiled", "interpreted"])
def either_tier(request, monkeypatch):
    if request.param == "interpreted":
        monkeypatch.setenv("RETROGRAD_DISABLE_JIT", "1")
        monkeypatch.setattr(rg.api.fallback, "may_fall_back", lambda *_: True)


def score(x):
    flat = x.ravel()
    return np.sum(np.sin(flat + np.arange(len(flat))))


def loose(p):
    return sparse.coo_array((p, (ROWS, COLUMNS)), shape=(N, N))


def products(p):
    a, x = loose(p), VECTOR * p[:N]
    return score(a @ x) + score(a.tocsr() @ x) + score(x @ a.tocsr()) + score(FIXED @ x)


def block_products(p):
    a = sparse.csc_matrix((p, (ROWS, COLUMNS)))
    return score(a * (BLOCK * p[0])) + score(a.T.dot(BLOCK))


def arithmetic(p):
    a = loose(p).tocsr()
    b = (2 * a - FIXED / p[0]) @ a.T + a.multiply(a)
    return score(b.toarray()) + score(b.diagonal(1)) + score(a.sum(axis=0))


def sums_of_a_matrix(p):
    a = sparse.csr_matrix((p, (ROWS, COLUMNS)))
    return score(a.sum(axis=1).A1) + score(np.asarray(a.mean(0))) + a.trace()


def diagonals(p):
    a = sparse.diags([p[:4], p[4:9], -p[7:]], [-1, 0, 1])
    return score(a @ VECTOR) + score(sparse.kron(a, sparse.eye(2, k=1)).toarray())


def slices_and_stacks(p):
    a = loose(p).tocsr()
    stack = sparse.bmat([[a[1:, ::2], None], [a[[0, 3]][:, :3], sparse.triu(a).tocsr()[:2]]])
    return score(stack.toarray()) + a[0, 2] * a[1, 0]


def assignments(p):
    a = sparse.lil_matrix((N, N))
    for k in range(len(p)):
        a[ROWS[k], COLUMNS[k]] += p[k]
    a[1, :] = 0
    a[1, 1] = p[5]
    a[np.ix_(ROWS[2:4], ROWS[3:5])] += np.outer(p[6:8], p[:2])
    return score(a.toarray())


def complex_entries(p):
    a = sparse.csr_array((p * np.exp(1j * p[::-1]), (ROWS, COLUMNS)))
    y = a.conj().T @ (VECTOR + 1j * p[:N])
    return score(y.real + 2 * y.imag)


def direct_solve(p):
    return score(linalg.spsolve(loose(p).tocsr(), VECTOR * p[:N]))


def factors_used_again(p):
    factors, x = linalg.splu(loose(p).tocsc()), BLOCK.copy()
    for _ in range(3):
        x = factors.solve(x + p[0])
    return score(x) + score(factors.solve(VECTOR, "T"))


def iteration(p):
    x, info = linalg.gmres(loose(p).tocsc(), VECTOR * p[:N], rtol=1e-14)
    return score(x) + info


PROGRAMS = [
    direct_solve,
    products,
    block_products,
    arithmetic,
    sums_of_a_matrix,
    diagonals,
    slices_and_stacks,
    assignments,
    complex_entries,
    factors_used_again,
    iteration,
]


@pytest.mark.heavy(keep=1)
@pytest.mark.parametrize("f", PROGRAMS)
def test_values_and_gradients(f, either_tier):
    value, gradient = rg.value_and_grad(f)(ENTRIES)
    agree(value, f(ENTRIES))
    agree(gradient, Case(f, lambda: [ENTRIES.copy()], (0,)).gradient(), 1e-6)


@pytest.mark.heavy
@pytest.mark.parametrize("check", [check_jvp, check_lanes, check_hvp])
def test_every_mode_of_a_solve(check, either_tier):
    check(Case(direct_solve, lambda: [ENTRIES.copy()], (0,)))


@pytest.mark.heavy
@pytest.mark.parametrize("format", ["csr", "coo", "dia"])
def test_a_gradient_has_the_pattern_of_its_matrix(format, either_tier):
    a = FIXED.asformat(format)
    found = rg.grad(lambda a: VECTOR @ (a @ BLOCK[:, 0]))(a)
    assert type(found) is type(a)
    mask = type(a)(a, copy=True)
    mask.data[...] = 1
    agree(found.toarray(), mask.toarray() * np.outer(VECTOR, BLOCK[:, 0]))


@pytest.mark.heavy
def test_a_singular_matrix_is_an_error(either_tier):
    with pytest.raises((np.linalg.LinAlgError, RuntimeError), match="singular"):
        rg.grad(direct_solve)(0 * ENTRIES)
