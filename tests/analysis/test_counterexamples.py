"""A counterexample is real: the prover never proves a claim that has one."""

import random

from retrograd.analysis.integers.counterexamples import Trials
from retrograd.analysis.integers.meanings import type_bounds
from retrograd.analysis.integers.symbols import Source, Symbols, about_leaves
from retrograd.ir import ops
from retrograd.ir.nodes import Value
from retrograd.ir.types import BOOL, I64

ARITHMETIC = ops.ADD, ops.SUB, ops.MUL, ops.MIN, ops.MAX, ops.FLOORDIV, ops.MOD, ops.AND


def test_what_is_refuted_cannot_be_proved():
    rng, refuted, proved = random.Random(0), 0, 0
    for _ in range(12):
        symbols, trials = Symbols(), Trials()
        ranges = type_bounds(I64), (0, 2**48), (0, 9)
        terms = [symbols.variable(Value(I64), each, Source.UNKNOWN, 0) for each in ranges]
        terms += map(symbols.number, (1, 4))
        terms += [symbols.apply(rng.choice(ARITHMETIC), I64, *rng.sample(terms, 2)) for _ in "abc"]
        for _ in range(10):
            codes = rng.choices([ops.LT, ops.LE, ops.EQ, ops.NE], k=2)
            claim, given = (symbols.apply(code, BOOL, *rng.sample(terms, 2)) for code in codes)
            is_refuted = trials.refute(claim, [given])
            is_proved = about_leaves(claim, [given]).plainly_entails(claim.expanded)
            assert not (is_refuted and is_proved), (claim.expanded, given.expanded)
            refuted, proved = refuted + is_refuted, proved + is_proved
    assert refuted > 60 and proved > 10
