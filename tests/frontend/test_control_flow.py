"""Branches, loops and jumps, and the widening of variables across them."""

import itertools

import numpy as np
import pytest
from differential import agrees, load, run, translated
from fuzzing.writers import jumps

from retrograd import prange
from retrograd.ir import ops

X = np.array([0.5, -1.0, 2.0, 0.25])
COUNTS = [(n,) for n in range(5)]


def ops_of(code, function, *args):
    return [op for op in translated(function, *args).program.walk() if op.code is code]


def test_ranges_of_every_direction():
    def visit(start, stop, step):
        digest, i = 0, 99
        for i in range(start, stop, step):
            digest = 7 * digest + i
        for j in reversed(range(start, stop, 3)):
            digest = 5 * digest + j
        for k in range(start, stop, -2):
            digest = 3 * digest + k
        return digest, i, len(range(start, stop, step))

    agrees(visit, *itertools.product([-3, 0, 4], [-4, 0, 5], [-3, -1, 0, 1, 2]))


def test_products_of_ranges_and_tuples():
    def visit(m, n, last):
        digest = 0
        for i, j in np.ndindex(m, n):
            digest = 7 * digest % 1009 + 3 * i + j
            if i + j == last:
                break
        else:
            digest += 1
        for k, (i, w, j) in enumerate(itertools.product(range(m, -2, -2), (5, 1), range(1, n))):
            digest = 5 * digest % 1009 + k * i + w * j
        for i, j in itertools.product((-1, 0, 1), repeat=2):
            digest = 3 * digest % 1009 + 2 * i + j
        for _ in itertools.product(range(m), ()):
            digest = 0
        return digest, sum(1 for _ in np.ndindex(()))

    agrees(visit, *itertools.product([-1, 0, 1, 3], [-1, 0, 1, 4], [2, 9]))


def test_a_loop_over_every_index():
    def number(a):
        for k, at in enumerate(np.ndindex(a.shape)):
            a[at] += k

    agrees(number, (np.zeros(5),), (np.zeros((2, 0)),), (np.zeros((2, 5, 3)),))


def test_a_product_reads_its_items_first_and_may_overflow():
    def pairs(x):
        for a, b in itertools.product(x, x):
            x[-1] += a * b

    def vast(n):
        for i, j in np.ndindex(n, n):
            return i + j
        return -1

    agrees(pairs, (X,))
    with pytest.raises(OverflowError, match="fewer than"):
        run(vast, 2**32)


def test_iterating_over_arrays_and_tuples():
    def visit(x, grid):
        total = np.float64(0)
        for k, (value, row) in enumerate(zip(reversed(x), grid), start=1):
            for cell in row:
                total += k * value * cell
        for item in (1, np.float32(2.5), x[0]):
            total = total * 2 + item
        for array in (x, grid[0], grid[:, 1]):
            array[0] += 1
        for weight in (1, 2, 3, 4, 5, 6, 7, 8, 9, 10):
            if weight > total:
                break
        return total, weight

    agrees(visit, (X, np.arange(6.0).reshape(3, 2)), (-X, np.ones((5, 5))))


def test_a_flag_that_only_the_test_reads():
    def wait(n):
        done, trips = False, 0
        while not done:
            trips += 1
            if trips > n:
                done = True
        return trips

    agrees(wait, *COUNTS)


def test_else_belongs_to_its_own_loop():
    def search(n):
        trail = 0
        for i in range(4):
            while (trail := trail + 1) % 3:
                if i == n:
                    break
            else:
                if i > n:
                    break
                continue
            trail *= 10
        else:
            return -trail
        return trail

    agrees(search, *COUNTS)


def test_trips_that_all_end_in_a_jump():
    def find(n):
        for i in range(3):
            if i == n:
                return i
            continue
        return -1

    def find_inside(n):
        for i in range(2):
            while True:
                if i == n:
                    return i
                break
        return -1

    agrees(find, *COUNTS)
    agrees(find_inside, *COUNTS)


def test_an_endless_loop_has_no_other_exit():
    def halve(x):
        while True:
            smaller = x / 2
            if smaller < 1:
                return smaller
            x = smaller

    agrees(halve, (37.0,), (0.5,))


def test_variables_widen_to_a_fixed_point():
    def pipeline(x):
        a = b = c = 0
        for value in x:
            a, b, c = b, c, c + value
        return a, b, c

    agrees(pipeline, (X,), (X.astype(np.float32),), (np.arange(4, dtype=np.int16),))


def test_a_python_int_never_wraps_as_it_widens():
    def largest(x):
        best = -1
        for value in x:
            if value > best:
                best = value
        return best

    with pytest.raises(OverflowError, match="convert the other value with int"):
        run(largest, np.array([3, 5], np.uint8))


def test_unassigned_variables_raise():
    def late(n):
        for i in range(n):
            if i > 1:
                result = previous  # noqa: F821
            previous = i * 0.5  # noqa: F841
        return result + i

    agrees(late, *COUNTS)


def test_a_clash_matters_only_if_read():
    def reuse(x, flag):
        if flag:
            scratch = x
            first = scratch[0]
        else:
            scratch = 1.0
            first = x[1] * scratch
        for _ in range(2):
            scratch = (first, first)
        return scratch

    agrees(reuse, (X, True), (X, False))


def test_short_circuits_and_chains():
    def logic(x, i, j):
        guarded = i < len(x) and bool(x[i] > 0)
        return guarded, i or j, i and j, 0 <= i < j <= 10 // j, i in (1, 3), j not in range(2)

    agrees(logic, *[(X, i, j) for i in (0, 1, 4) for j in (0, 2, 5)])


def test_raise_and_assert():
    class Diverged(ArithmeticError):
        pass

    def guard(x, n):
        if n > 2:
            raise Diverged(f"{{step}} {n} of {x.shape}: {x[0]:.2f}")
        if n == 1:
            raise KeyError
        assert n, "needs a step"
        return n

    agrees(guard, *[(X, n) for n in range(4)])
    with pytest.raises(Diverged, match=r"\{step\} 3 of \(4,\): 0.50"):
        run(guard, X, 3)
    with pytest.raises(AssertionError, match="needs a step"):
        run(guard, X, 0)


def test_continue_keeps_a_counted_loop():
    def positives(x):
        total = 0.0
        for i in prange(len(x), independent=True):
            if x[i] < 0:
                continue
            total += x[i]
        return total, i

    agrees(positives, (X,))
    (loop,) = ops_of(ops.FOR, positives, X)
    assert loop.attr == ops.LoopInfo(prange=True, promised=True)
    assert len(loop.results) == 1


def test_parallel_iterations_have_their_own_temporaries():
    def escape(x, limit):
        for i in prange(len(x)):
            for count in range(limit):
                if count * x[i] > 1:
                    break
            x[i] = count
            if i == 1:
                seen = count
        return seen

    agrees(escape, (X, 5), (X, 0))


def test_long_and_deep_code_stays_cheap(tmp_path):
    lines = ["def exits(n):"]
    for k in range(300):
        lines += [f"    if n == {k}:", f"        return {k * k}"]
    lines += ["    return " + " + ".join(["n"] * 600), "def nest(x):", "    s0 = 0"]
    for depth in range(1, 16):
        lines += ["    " * depth + "for i in range(1):", "    " * (depth + 1) + f"s{depth} = 0"]
    lines += ["    " * 16 + "s15 += x[0]"]
    lines += ["    " * depth + f"s{depth - 2} += s{depth - 1}" for depth in range(16, 1, -1)]
    module = load(tmp_path / "large.py", "\n".join([*lines, "    return s0"]))
    agrees(module.exits, (0,), (150,), (299,), (300,))
    agrees(module.nest, (X,))


@pytest.mark.heavy
@pytest.mark.parametrize("first", range(0, 200, 50))
def test_random_programs(first, tmp_path):
    calls = [(np.array([a + b, 0]), a, b) for a, b in [(0, 0), (1, 4), (2, 1), (3, 3), (6, 2)]]
    for seed in range(first, first + 50):
        source = jumps.draw(seed).source
        print(f"# seed {seed}\n{source}")
        agrees(load(tmp_path / f"program{seed}.py", source).program, *calls, exact_types=False)
