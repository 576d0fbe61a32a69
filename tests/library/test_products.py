"""`@`, `dot` and their kin, `cross`, `trace` and `norm`, against NumPy."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import checks
import differential
import numpy as np
import pytest
from linear_algebra import assert_like_numpy, check_derivatives, compiled_ir, sample

import retrograd as rg
from retrograd.ir.parser import parse_program
from retrograd.ir.printer import format_program


def matmul(a, b):
    return a @ b


def dot(a, b):
    return a.dot(b)


def inner(a, b):
    return np.inner(a, b)


def vdot(a, b):
    return np.vdot(a, b)


def cross(a, b):
    return np.cross(a, b)


@pytest.mark.parametrize(
    ("f", "first", "second"),
    [
        (matmul, (7,), (7,)),
        (matmul, (9, 7), (7,)),
        (matmul, (7,), (7, 9)),
        (matmul, (9, 3), (3, 2)),
        (matmul, (9, 7), (7, 3)),
        (matmul, (6, 5, 7), (7, 8)),
        (matmul, (6, 1, 5, 7), (5, 7, 8)),
        (matmul, (6, 3, 3), (1, 3, 3)),
        (matmul, (7,), (6, 7, 8)),
        (dot, (2, 6, 7), (5, 7, 8)),
        (dot, (6, 7), ()),
        (inner, (6, 7), (2, 5, 7)),
        (vdot, (6, 2), (3, 4)),
        (cross, (3,), (3,)),
        (cross, (6, 3), (3,)),
    ],
)
def test_shapes(f, first, second):
    assert_like_numpy(f, sample(*first), sample(*second, seed=1))


@pytest.mark.parametrize(
    ("first", "second"), [("f4", "f4"), ("f4", "i8"), ("i1", "i1"), ("i4", "u1"), ("?", "?")]
)
def test_dtypes(first, second):
    def products(a, b):
        return a @ b, a @ b[:, 0], a[0] @ b[:, 0]

    a, b = np.abs(sample(9, 8) * 20).astype(int), np.abs(sample(8, 7) * 2).astype(int)
    assert_like_numpy(products, a.astype(first), b.astype(second))


@pytest.mark.heavy
def test_every_layout_and_size():
    def products(a, b):
        return a @ b, a @ b[:, 0], a[0] @ b

    big = sample(300, 300)
    spread = np.broadcast_to(big[0], (300, 300))
    views = [big.T, big[::2].T, big[::2, ::2], big[::-1, ::-1], spread.T]
    for a, b in zip(views, views[1:] + views[:1]):
        for m, k, n in [(140, 130, 120), (120, 130, 140), (1, 130, 9), (140, 1, 5), (5, 5, 5)]:
            assert_like_numpy(products, a[:m, :k], b[:k, :n], compiled=True)
    assert_like_numpy(products, big[:200, :150], big[:150, :290], compiled=True)


def test_empty_products():
    def products(a, b):
        return a[:0] @ b, a[:, 7:] @ b[7:], a[0, :0] @ b[:0, 0], a[:, :0] @ b[:0]

    assert_like_numpy(products, sample(6, 7), sample(7, 8))


def test_in_place_and_out():
    def update(a, b, c):
        a @= b
        np.matmul(b, b, out=b)
        np.dot(a, b[0], out=c)
        return a, b, c

    assert_like_numpy(update, sample(9, 8), sample(8, 8), np.zeros(9))


def test_in_place_product_does_not_broadcast():
    def update(a, b):
        a @= b

    with pytest.raises(ValueError, match=r"\(6,6\).*\(6,1\)|\(6,1\).*\(6,6\)"):
        rg.jit(update)(sample(6, 6), sample(6, 1))


@pytest.mark.parametrize(("first", "second"), [((6, 7), (8, 9)), ((6, 3), (1,)), ((1,), (5,))])
def test_mismatch_names_both_shapes_and_the_line(first, second):
    with pytest.raises(ValueError, match="return a @ b") as caught:
        rg.jit(matmul)(sample(*first), sample(*second))
    assert f"{first}and{second}".replace(" ", "") in str(caught.value).replace(" ", "")


def test_traces():
    def traces(a, b):
        return np.trace(a), a.trace(2), np.trace(a, -7), np.trace(b, 1, 2, 0), np.trace(b[0])

    assert_like_numpy(traces, sample(6, 7), sample(5, 3, 3))


def test_vector_norms():
    def norms(x, a):
        norm = np.linalg.norm
        orders = norm(x, 0), norm(x, 1), norm(x, 3), norm(x, np.inf), norm(x, -np.inf)
        return norm(x), norm(a, axis=0), norm(a - 1, 1, -1, True), norm((3, 4)), *orders

    assert_like_numpy(norms, sample(7).astype("f4"), sample(6, 5))


def test_matrix_norms():
    def norms(a, b):
        norm = np.linalg.norm
        stacked = norm(b, 1, (2, 0), True)
        return norm(b), norm(a, "fro"), norm(a, "nuc"), norm(a, 2), norm(a, -np.inf), stacked

    assert_like_numpy(norms, sample(6, 5), sample(5, 6, 2))


def test_norm_has_no_slope_at_zero():
    assert rg.grad(lambda x: np.linalg.norm(x))(np.zeros(5)).tolist() == [0] * 5


def test_parallel_vectors_have_no_cross_product():
    assert not rg.jit(cross)(*[sample(50, 3)] * 2).any()


@pytest.mark.heavy
def test_derivatives_of_products():
    def loss(a, b, x):
        c = np.tanh(a @ b)
        return np.trace(c) + np.linalg.norm(c @ x)

    check_derivatives(loss, sample(6, 7), sample(7, 6, seed=1), sample(6))


@pytest.mark.heavy
def test_derivatives_with_operands_overwritten():
    def loss(a, b):
        for _ in range(len(a) // 2):
            a[:] = np.sin(a @ b)
            b *= 0.9
        return np.sum(a * a)

    case = checks.Case(loss, lambda: (sample(6, 6), sample(6, 6, seed=1)), (0, 1))
    checks.check_lanes(case, widths=(2,))


@pytest.mark.heavy
def test_products_inside_a_parallel_loop():
    def loss(a, b):
        total = 0.0
        for i in rg.prange(len(a)):
            c = a[i] @ b
            c[0] += 1
            total += np.sum(np.sin(c))
        return total

    checks.check_gradient(checks.Case(loss, lambda: (sample(5, 6, 7), sample(7, 6)), (0, 1)))
    assert_like_numpy(loss, sample(9, 120, 110), sample(110, 100), compiled=True)


def test_a_product_that_races_is_not_run_in_parallel():
    def smear(a):
        for i in rg.prange(1, len(a)):
            a[i] = a[i - 1] @ a[i - 1]

    with pytest.raises((rg.RaceError, rg.SerialLoopWarning)):
        rg.jit(smear)(sample(5, 6, 6))


@pytest.mark.heavy
def test_inactive_operand_costs_no_product():
    def loss(a, b):
        return np.sum(np.sin(a @ b))

    def products(argnums):
        return compiled_ir(loss, sample(6, 7), sample(7, 6), argnums=argnums).count("dgemm")

    assert (products(0), products((0, 1))) == (2, 3)


def test_zero_adjoint_absorbs_an_infinite_operand():
    def corner(a, b):
        return (a @ b)[0, 0]

    a, b = sample(8, 8), sample(8, 8)
    b[3, 5] = np.inf
    np.testing.assert_array_equal(rg.grad(corner)(a, b), np.outer(np.eye(8)[0], b[:, 0]))


def recurrence(w, h, steps):
    for _ in range(steps):
        h = np.tanh(h @ w)
    return np.sum(h * h)


@pytest.mark.heavy
def test_products_under_a_memory_budget():
    args = sample(8, 8) / 3, sample(50, 8), 200
    budget = rg.explain(recurrence, *args, argnums=0).tape_bytes // 8
    checks.agree(rg.grad(recurrence, memory=budget)(*args), rg.grad(recurrence)(*args))


@pytest.mark.heavy
def test_reverse_over_reverse_and_lanes():
    def loss(w, h):
        return recurrence(w, h, 1)

    def slope(w, h):
        return rg.grad(loss)(w, h)[1, 2]

    w, h = sample(6, 6), sample(7, 6)
    want = checks.Case(rg.jit(slope), lambda: (w.copy(), h), (0,)).gradient()
    checks.agree(rg.grad(slope)(w, h), want, 1e-6)
    checks.agree(rg.hessian(loss)(w, h)[1, 2], want, 1e-6)


def test_interpreter_and_text_form():
    a, b = sample(9, 8).T, sample(9, 7)
    translation = differential.translated(matmul, a, b)
    checks.agree(differential.execute(translation, a, b), a @ b)
    text = format_program(translation.program)
    assert format_program(parse_program(text)) == text


@pytest.mark.heavy
def test_concurrent_products_leave_blas_its_thread_setting():
    blas = ctypes.CDLL(pytest.importorskip("scipy.linalg.cython_blas").__file__)
    threads = getattr(blas, "scipy_openblas_get_num_threads", lambda: None)
    before, a, compiled = threads(), sample(150, 150), rg.jit(matmul)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(compiled, [a] * 40, [a] * 40):
            checks.agree(result, a @ a)
    assert threads() == before


@pytest.mark.heavy
def test_scipy_is_loaded_on_demand_even_for_cached_code(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, numpy as np, retrograd as rg\n"
        "a = np.ones((9, 9))\n"
        "assert rg.jit(lambda a: a[0] @ a @ a[0])(a) == 81 and 'scipy' not in sys.modules\n"
        "assert rg.jit(lambda a: a @ a)(a).sum() == 729\n"
    )
    for _ in range(2):
        subprocess.run([sys.executable, script], check=True)


def grams(a):
    return a.T @ a, a @ a.T


@pytest.mark.heavy
@pytest.mark.parametrize("threads", [1, 2, 5])
def test_gram_matrices(threads):
    base, before = sample(301, 201), rg.get_num_threads()
    rg.set_num_threads(threads)
    try:
        for each in (base, base.T, base[::2, ::3], base[:1], base[:, :16], base[:0]):
            assert_like_numpy(grams, each, compiled=True)
    finally:
        rg.set_num_threads(before)


@pytest.mark.heavy
def test_only_a_matrix_and_its_own_transpose_take_half_the_work():
    def near_miss(a):
        return a[:-1].T @ a[1:]

    a = sample(40, 20)
    assert "dsyrk" in compiled_ir(grams, a)
    assert "dsyrk" not in compiled_ir(near_miss, a)
    assert_like_numpy(near_miss, a, compiled=True)
    assert_like_numpy(grams, a.astype(np.float32), compiled=True)
    checks.check_gradient(checks.Case(lambda a: np.sum(np.sin(a.T @ a)), lambda: (a.copy(),), (0,)))
