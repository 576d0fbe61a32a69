"""Seeded random facts and claims, judged by enumeration with Python's own integers."""

import itertools
import operator
import random

import pytest

from retrograd import prover
from retrograd.prover import Facts, Proved, Unknown, Unreachable, Var, Witness, context, smt
from retrograd.prover.forms import TRUE, Model
from retrograd.prover.intervals import Box
from retrograd.prover.search import NoModel


def int8(x):
    return int.from_bytes((x & 0xFF).to_bytes(), signed=True)


def both(function):
    return function, function


# Each operation as the prover writes it and as Python computes it.
ARITHMETIC = {
    "add": both(operator.add),
    "sub": both(operator.sub),
    "mul": both(operator.mul),
    "div": (operator.floordiv, lambda x, y: x // y if y else 0),
    "mod": (operator.mod, lambda x, y: x % y if y else 0),
    "min": (prover.minimum, min),
    "max": (prover.maximum, max),
    "and": both(operator.and_),
    "or": both(operator.or_),
    "xor": both(operator.xor),
    "shl": (lambda x, y: x << y % 5 - 1, lambda x, y: x << y % 5 - 1 if y % 5 else 0),
    "shr": (lambda x, y: x >> y % 5 - 1, lambda x, y: x >> y % 5 - 1 if y % 5 else -(x < 0)),
    "wrap": (prover.wrap_index, lambda i, n: i + n if i < 0 else i),
    "abs": both(lambda x, y: abs(x - y)),
    "int8": (lambda x, y: prover.narrow(50 * x + y, 8, True), lambda x, y: int8(50 * x + y)),
    "uint3": (lambda x, y: prover.narrow(x - y, 3, False), lambda x, y: x - y & 7),
    "count": both(lambda x, y: (x < y) + x + 2),
}
COMPARISONS = {name: both(getattr(operator, name)) for name in ("lt", "le", "eq", "ne", "ge")}
OPERATIONS = {
    **ARITHMETIC,
    **COMPARISONS,
    "not": (operator.invert, operator.not_),
    "all": both(operator.and_),
    "any": both(operator.or_),
    "select": (prover.select, lambda c, x, y: x if c else y),
}


def expression(tree):
    if not isinstance(tree, tuple):
        return Var(tree) if isinstance(tree, str) else prover.as_expr(tree)
    return OPERATIONS[tree[0]][0](*map(expression, tree[1:]))


def value(tree, values):
    if not isinstance(tree, tuple):
        return values[tree] if isinstance(tree, str) else tree
    return OPERATIONS[tree[0]][1](*(value(each, values) for each in tree[1:]))


class Problem:
    """Three ranges, a value bind, a named boolean and some assumptions."""

    def __init__(self, seed):
        self.rng = rng = random.Random(seed)
        self.operations = ["add", "sub", *rng.sample(sorted(ARITHMETIC), 3)]
        self.names, self.flags, self.entries = [], [], []
        for name in "xyz":
            start = rng.randint(-4, 3)
            stop = start + rng.randint(1, 8)
            if self.names and rng.random() < 0.3:
                stop = ("add", rng.choice(self.names), rng.randint(0, 4))
            self.entries.append(("bind_range", name, start, stop))
            self.names.append(name)
        self.entries.append(("bind", "v", self.integer(2)))
        self.names.append("v")
        self.entries.append(("bind", "c", self.condition(1)))
        self.flags.append("c")
        self.entries += [("assume", self.condition(1)) for _ in range(rng.randint(0, 2))]
        self.claims = [self.condition(2) for _ in range(3)]
        self.measured = self.integer(2)

    def integer(self, depth):
        rng = self.rng
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(self.names) if rng.random() < 0.65 else rng.randint(-5, 9)
        operands = self.integer(depth - 1), self.integer(depth - 1)
        if rng.random() < 0.1:
            return ("select", self.condition(0), *operands)
        return (rng.choice(self.operations), *operands)

    def condition(self, depth):
        rng, draw = self.rng, self.rng.random()
        if draw < 0.1 and self.flags:
            return rng.choice(["c", ("not", "c")])
        if draw < 0.35 and depth:
            return (
                rng.choice(["all", "any"]),
                self.condition(depth - 1),
                self.condition(depth - 1),
            )
        return (rng.choice(sorted(COMPARISONS)), self.integer(depth), self.integer(depth))

    def points(self):
        points = [{}]
        for method, *parts in self.entries:
            if method == "assume":
                points = [point for point in points if value(parts[0], point)]
                continue
            name, *trees = parts
            choices = range if method == "bind_range" else lambda only: [only]
            points = [
                {**point, name: chosen}
                for point in points
                for chosen in choices(*(value(tree, point) for tree in trees))
            ]
        return points

    def answers(self, facts):
        context.prepared.cache_clear()
        claims = [facts.decide(expression(claim), thorough=False) for claim in self.claims]
        return claims, facts.bounds(expression(self.measured), thorough=False)


def facts_of(entries):
    facts = Facts()
    for method, *trees in entries:
        facts = getattr(facts, method)(*map(expression, trees))
    return facts


def check_against_enumeration(seed, thorough):
    """Check one problem, and count the answers that were not definite or not tight."""
    problem, vague = Problem(seed), 0
    facts, points = facts_of(problem.entries), problem.points()
    for claim in problem.claims:
        refuting = [point for point in points if not value(claim, point)]
        answer = facts.decide(expression(claim), thorough)
        assert facts.proves(expression(claim), thorough) == (answer == Proved()), f"seed={seed}"
        match answer:
            case Proved():
                assert not refuting, f"seed={seed}"
                vague += not points
            case Witness(values):
                assert values in refuting, f"seed={seed}"
            case Unreachable():
                assert not points, f"seed={seed}"
            case Unknown():
                vague += 1
    if points:
        measured = expression(problem.measured)
        taken = [value(problem.measured, point) for point in points]
        assert measured.evaluate(points[0]) == taken[0], f"seed={seed}"
        low, high = facts.bounds(measured, thorough)
        assert low <= min(taken) and max(taken) <= high, f"seed={seed}"
        vague += (low, high) != (min(taken), max(taken))
    return vague


@pytest.mark.heavy
def test_no_proof_is_false_and_every_witness_is_real():
    assert sum(check_against_enumeration(seed, thorough=False) for seed in range(400)) <= 12


@pytest.mark.heavy
def test_with_z3_every_answer_is_definite_and_every_bound_tight():
    assert sum(check_against_enumeration(seed, thorough=True) for seed in range(400, 500)) == 0


def test_the_z3_encoding_agrees_with_enumeration():
    for seed in range(60):
        problem = Problem(seed)
        points = problem.points()
        facts = facts_of(problem.entries)
        conditions = sorted(facts._solver()._conditions, key=lambda each: each.order)
        outcome = smt.solve(
            [TRUE, facts._denial(expression(problem.claims[0])), *conditions], Box()
        )
        refuted = any(not value(problem.claims[0], point) for point in points)
        assert isinstance(outcome, Model) if refuted else outcome is NoModel.IMPOSSIBLE, seed


@pytest.mark.heavy(keep=10)
@pytest.mark.parametrize("seed", range(30))
def test_the_order_of_entries_changes_no_answer(seed):
    problem = Problem(seed)
    expected = problem.answers(facts_of(problem.entries))
    for _ in range(4):
        shuffled = problem.rng.sample(problem.entries, len(problem.entries))
        assert problem.answers(facts_of(shuffled)) == expected


def test_every_permutation_gives_the_same_answers_even_when_queried_on_the_way():
    entries = [
        ("bind_range", "t", 0, 256),
        ("bind", "v", ("add", "t", 1)),
        ("bind", "c", ("lt", "v", "n")),
        ("assume", "c"),
        ("assume", ("le", "n", 65)),
    ]
    for permutation in itertools.permutations(entries):
        facts = Facts()
        for method, *trees in permutation:
            facts = getattr(facts, method)(*map(expression, trees))
            found = facts.bounds(Var("v")), facts.decide(Var("t") < 63)
        assert found == ((1, 64), Witness({"c": 1, "n": 65, "t": 63, "v": 64}))


@pytest.mark.heavy(keep=10)
@pytest.mark.parametrize("seed", range(30))
def test_merge_is_commutative_associative_and_idempotent(seed):
    problem = Problem(seed)
    parts = [[], [], []]
    for entry in problem.entries:
        for part in problem.rng.sample(parts, problem.rng.randint(1, 2)):
            part.append(entry)
    a, b, c = map(facts_of, parts)
    whole = facts_of(problem.entries)
    expected = problem.answers(whole)
    for merged in (
        a.merge(b).merge(c),
        a.merge(b.merge(c)),
        c.merge(b).merge(a),
        whole.merge(whole),
    ):
        assert problem.answers(merged) == expected
