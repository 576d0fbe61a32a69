"""The questions that the compiler asks, and the promises of the prover's face."""

import math
import subprocess
import sys

import numpy as np
import pytest

from retrograd.prover import (
    Facts,
    Proved,
    Unreachable,
    Var,
    Witness,
    maximum,
    minimum,
    narrow,
    read,
    select,
    wrap_index,
)

a, b, i, j, k, m, n, t, v, cond, rest = map(Var, [*"abijkmntv", "cond", "rest"])


def i64(x):
    return narrow(x, 64, True)


def ranges(**stops):
    facts = Facts()
    for name, stop in stops.items():
        facts = facts.bind_range(Var(name), 0, stop)
    return facts


def collision(facts, private, index, other=None):
    """Facts for two different executions, and the claim that their indices differ."""
    twin = {name: Var(f"{name}2") for name in private}
    differ = False
    for name in private:
        differ |= Var(name) != twin[name]
    both = facts.merge(facts.rename({name: var.name for name, var in twin.items()}))
    return both.assume(differ), index != (index if other is None else other).substitute(twin)


def clamped(x):
    return minimum(maximum(wrap_index(x, n), 0), n)


def within(index, extent):
    return (index >= 0) & (index < extent)


SWIZZLED = t ^ ((t >> 3) & 6)
TRUE_CLAIMS = {
    "stencil": (Facts().bind_range(i, 1, n - 1), within(i - 1, n) & within(i + 1, n)),
    "machine stencil": (ranges(n=2**63, t=i64(n - 2)), within(i64(i64(t + 1) + 1), n)),
    "triangle": (ranges(i=n, j=i + 1, k=j), within(k + 1, n)),
    "slice": (
        ranges(n=2**48, i=maximum(clamped(b) - clamped(a), 0)),
        within(clamped(a) + i, n),
    ),
    "periodic": (ranges(i=n), within(wrap_index(i - 1, n), n)),
    "stepped": (ranges(t=(n + 2) // 3), 3 * t < n),
    "tile": (ranges(i=(n + 7) // 8).bind_range(j, 8 * i, minimum(8 * i + 8, n)), within(j, n)),
    "parity": (Facts(), 2 * i != 4 * j + 1),
    "congruence": (Facts().assume(i % 6 == 1).assume(j % 4 == 2), i != j),
    "modulo": (ranges(i=n), within((i + k) % n, n)),
    "flat bound": (ranges(i=m, j=n), within(i * n + j, m * n)),
    "flat": collision(ranges(i=m, j=n), "ij", i * n + j),
    "flat in three": collision(ranges(i=a, j=m, k=n), "ijk", (i * m + j) * n + k),
    "unflatten": (ranges(t=m * n).assume(n > 0), within(t // n, m)),
    "rotation": collision(ranges(t=n), "t", (t + k) % n),
    "transpose": collision(ranges(t=64), "t", t % 8 * 9 + t // 8),
    "strided": collision(ranges(i=n).assume(k != 0), "i", i * k + a),
    "swizzle": collision(ranges(t=64).assume(t % 2 == 0), "t", SWIZZLED, SWIZZLED ^ 1),
    "tree": collision(ranges(k=6, t=32 >> k), "t", t, t + (32 >> k)),
    "equal reads": (Facts().assume(i == j), read("x", 0, i) == read("x", 0, j)),
    "square": (Facts(), i * i >= i),
    "select": (ranges(i=n), within(select(i == 0, n - 1, i - 1), n)),
}
FALSE_CLAIMS = {
    "neighbour": collision(Facts().bind_range(i, 1, n), "i", i, i - 1),
    "halves": collision(ranges(t=64), "t", t // 2),
    "eight bits": collision(ranges(t=64), "t", narrow(t << 3, 8, False)),
    "rows overlap": collision(ranges(i=m, j=n + 1), "ij", i * n + j),
    "any stride": collision(ranges(i=n), "i", i * k),
    "wrapped": collision(Facts().bind_range(i, -1, n), "i", wrap_index(i, n)),
    "machine": collision(ranges(n=2**63, t=i64(n - 1)), "t", i64(t + 1), t),
    "loaded": collision(ranges(i=n), "i", read("index", 0, i)),
    "versions": (Facts(), read("x", 0, i) == read("x", 1, i)),
}


@pytest.mark.parametrize("name", TRUE_CLAIMS)
def test_common_claims_are_proved_without_z3(name):
    facts, claim = TRUE_CLAIMS[name]
    assert facts.decide(claim, thorough=False) == Proved()


@pytest.mark.parametrize("name", FALSE_CLAIMS)
def test_false_claims_get_small_witnesses_without_z3(name):
    facts, claim = FALSE_CLAIMS[name]
    witness = facts.decide(claim, thorough=False)
    assert not claim.evaluate(witness.values, witness.reads)
    assert all(abs(value) <= 32 for value in witness.values.values())


def test_a_guard_bounds_an_earlier_bind_only_inside_its_scope():
    outer = ranges(t=256).bind(v, t)
    assert outer.assume(t < 64).bounds(v) == (0, 63)
    assert outer.bounds(v) == (0, 255)


def test_opposite_named_guards_are_disjoint_in_either_merge_order():
    first = Facts().bind(cond, i < n).assume(cond)
    second = Facts().assume(rest).bind(rest, ~Var("c2")).bind(Var("c2"), j < n)
    for merged in (first.merge(second), second.merge(first)):
        assert merged.proves(i != j)
        assert merged.proves(cond & rest)
        assert merged.assume(i == j).decide(False) == Unreachable()


@pytest.mark.parametrize("contradiction", [False, (k < 0) & (k > 0), 2 * k == 2 * m + 1])
def test_a_contradiction_anywhere_proves_nothing(contradiction):
    facts = ranges(i=8).assume(contradiction)
    assert not facts.proves(i < 8) and not facts.proves(True)
    assert facts.decide(i < 4) == Unreachable()
    assert facts.bounds(i) == (-math.inf, math.inf)
    assert facts.entails(i < 8)


def test_conflicting_and_circular_binds_are_errors():
    bound = Facts().bind(v, t + 1)
    assert bound.merge(Facts().bind(v, 1 + t)).proves(v > t)
    for other in (Facts().bind(v, t), ranges(v=4)):
        with pytest.raises(ValueError, match="conflicting binds: v"):
            bound.merge(other)
    with pytest.raises(ValueError, match="conflicting binds: v"):
        bound.bind(v, 0)
    with pytest.raises(ValueError, match="in terms of itself"):
        bound.bind(t, v).proves(v > 0)


def test_sibling_scopes_may_bind_one_name_differently():
    outer = ranges(t=4)
    assert [outer.bind(v, t + step).bounds(v) for step in (1, 2)] == [(1, 4), (2, 5)]


def test_bounds_are_relational_and_infinite_where_unbounded():
    facts = ranges(i=n, j=i)
    assert facts.bounds(n - j) == (2, math.inf)
    assert facts.bounds(k) == (-math.inf, math.inf)
    assert facts.assume(n <= 1000).assume(j % 7 == 3).bounds(j + n - i) == (4, 999)


def test_overflow_is_modelled():
    facts = Facts().bind_range(n, -(2**63), 2**63)
    assert facts.decide(i64(n - 1) < n) == Witness({"n": -(2**63)})


def test_a_witness_names_every_variable():
    facts = Facts().bind_range(k, 5, 9).bind(v, k + m - m).assume(t > 2)
    assert facts.decide(i - i + j > 0) == Witness({"i": 0, "j": 0, "k": 5, "m": 0, "t": 3, "v": 5})


def test_substituting_a_bound_variable_keeps_its_constraint():
    facts = ranges(i=n).bind(v, 2 * i)
    assert facts.substitute({"i": k + 1, "n": 4}).bounds(v - k) == (1, 4)
    assert facts.substitute({"v": 6}).bounds(n) == (4, math.inf)


def test_expressions():
    assert (i + 1).key == (np.int64(1) + i).key != (i + 2).key
    assert (i - 2 * j).substitute({"i": j, "j": i}).evaluate({"i": 1, "j": 7}) == 5
    assert (read("x", t, i) + n).variables() == {"t", "i", "n"}
    assert (-7 // i + (-7 % i) + (1 << i) + (64 >> i) + (5 - i)).evaluate({"i": 2}) == 20
    with pytest.raises(TypeError, match="no truth value"):
        bool(i < n)


@pytest.mark.heavy
def test_long_chains_of_binds_need_no_deep_recursion():
    facts, last = ranges(t=10), t
    for step in range(3000):
        facts, last = facts.bind(Var(f"v{step}"), i64(last + 1)), Var(f"v{step}")
    assert facts.bounds(last, thorough=False) == (3000, 3009)


def test_z3_takes_what_is_left():
    facts = ranges(a=2**32, b=2**32)
    assert not facts.proves((a ^ b) ^ b == a, thorough=False)
    assert facts.proves((a ^ b) ^ b == a)


@pytest.mark.heavy
def test_z3_is_imported_only_when_needed():
    script = """
import sys
from retrograd.prover import Facts, Var
a, b = Var("a"), Var("b")
facts = Facts().bind_range(a, 0, 2**32).bind_range(b, 0, a)
assert facts.proves(b + 1 < 2**32) and facts.bounds(a - b) == (1, 2**32 - 1)
facts.decide((a ^ b) ^ b == a, thorough=False)
assert "z3" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
