"""Runs a search for the best of a loop's terms, such as `argmax`, on many threads.

    for i in range(n):                 for chunk in parallel: winners[chunk] = its last i to win
        if x[i] > best:          ->    for i in winners:
            best, place = x[i], i          if x[i] > best: best, place = x[i], i

The test may be any that only compares the term with the best so far. Such a test cannot tell more
than four numbers and a NaN apart in the argument below, so trying them all is a proof.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from itertools import product

import numpy as np

from retrograd.analysis.aliases import Aliases
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Effect, Op, Program, Value, const
from retrograd.ir.rewriter import Rewriter
from retrograd.ir.types import BOOL, I64, is_float
from retrograd.schedule.offload.chunks import Chunks, if_long, may_be_long
from retrograd.schedule.offload.discovery import stay_serial

_REASON = "each thread searches a chunk of it"
_COMPARING = frozenset({ops.LT, ops.LE, ops.EQ, ops.NE})
_LOGICAL = frozenset({ops.AND, ops.OR, ops.XOR, ops.NOT})
_NONE = const(-1)


def split_searches(program: Program) -> Program:
    loops = (op for op in program.walk() if op.code is ops.FOR and may_be_long(op))
    tests = {loop: test for loop in loops if (test := _winning_test(loop))}
    if not tests:
        return program
    serial = stay_serial(program, Aliases(program))
    tests = {loop: test for loop, test in tests.items() if loop in serial}
    return program.map(lambda body: _Splitter(tests).function(body))


def _winning_test(loop: Op) -> Value | None:
    """What says that a trip wins, if one that does replaces all the carried values, and no other
    trip has any effect."""
    body, carried = loop.regions[0], ops.carried(loop)
    choices = [made for each in carried if (made := each.next.op) and made.code is ops.SELECT]
    if not choices or any(op.code.effect is Effect.WRITE or op.code.is_call for op in body.walk()):
        return None
    test, running = choices[0].args[0], _running(loop)
    if running is None:
        return None
    terms = {}
    for each in carried:
        if (made := each.next.op) is None:
            return None
        chooses = made.code is ops.SELECT and (made.args[0], made.args[2]) == (test, each.param)
        if not (chooses or (made.code in ops.EXTREMES and made.args[0] is each.param)):
            return None
        terms[each] = made.args[1]
    if not running.isdisjoint(terms.values()):
        return None
    contenders = (each for each in carried if _only_compares(test, {each.param, terms[each]}))
    if (best := next(contenders, None)) is None or best.param.type == BOOL:
        return None
    follow = all(each is best or each.next.op in choices for each in carried)
    return test if follow and _only_winners_matter(test, best, terms[best]) else None


def _running(loop: Op) -> set[Value] | None:
    """The values that depend on carried ones; None if they reach a load, a check or a branch."""
    running = set(loop.regions[0].params[1:])
    for op in loop.regions[0].walk():
        if any(value in running for region in op.regions for value in region.yields):
            return None
        if not running.isdisjoint(op.args):
            if not op.code.elementwise:
                return None
            running.update(op.results)
    return running


def _only_compares(test: Value, pair: set[Value]) -> bool:
    if isinstance(test, Const) or test.op is None:
        return False
    if test.op.code in _COMPARING:
        return pair.issuperset(test.op.args)
    return test.op.code in _LOGICAL and all(_only_compares(arg, pair) for arg in test.op.args)


def _only_winners_matter(test: Value, best: ops.Carried, term: Value) -> bool:
    """Whether two trips act like the last of them to win when they start from the initial value.

    That must hold from every state that the loop can reach. By induction it holds for a chunk.
    """
    samples = [0.0, 1.0, 2.0, 3.0, *[math.nan] * is_float(term.type)]
    numbers = range(len(samples))

    def evaluate(value: Value, leader: int, rival: int) -> np.generic:
        if value is best.param or value is term:
            return np.float64(samples[rival if value is term else leader])
        assert value.op is not None and value.op.code.evaluate is not None
        operands = (evaluate(arg, leader, rival) for arg in value.op.args)
        result: np.generic = value.op.code.evaluate(value.op, *operands)
        return result

    @cache
    def wins(leader: int, rival: int) -> bool:
        return bool(evaluate(test, leader, rival))

    def last_to_win(leader: int, rivals: dict[str, int]) -> dict[str, int]:
        found = {}
        for name, rival in rivals.items():
            if wins(leader, rival):
                leader, found = rival, {name: rival}
        return found

    for leader, rival in product(numbers, repeat=2):
        kept = samples[rival if wins(leader, rival) else leader]
        if not np.array_equal(evaluate(best.next, leader, rival), kept, equal_nan=True):
            return False
    for initial, state, first, second in product(numbers, repeat=4):
        if state != initial and not wins(initial, state):
            continue
        if wins(state, first) and first != initial and not wins(initial, first):
            return False  # so the states tried here are all that can be reached
        both = {"first": first, "second": second}
        if last_to_win(state, both) != last_to_win(state, last_to_win(initial, both)):
            return False
    return True


class _Splitter(Rewriter):
    def __init__(self, tests: dict[Op, Value]) -> None:
        super().__init__()
        self.tests = tests

    def rewrite(self, op: Op) -> Sequence[Value]:
        return if_long(self, op, partial(self.split, op)) if op in self.tests else self.copy(op)

    def split(self, loop: Op, chunks: Chunks) -> Sequence[Value]:
        b, body, initial = self.b, loop.regions[0], self.each(loop.args[2:])
        winners = b.alloc(I64, [chunks.count])

        def compete(trip: Value, winner: Value, *carried: Value) -> list[Value]:
            following = self.inline(body, [trip, *carried])
            return [b.emit(ops.SELECT, self[self.tests[loop]], trip, winner), *following]

        def search(chunk: Value) -> None:
            b.store(winners, chunks.run(chunk, [_NONE, *initial], compete)[0], [chunk])

        def final(chunk: Value, *carried: Value) -> Sequence[Value]:
            winner = b.load(winners, [chunk])
            again = partial(self.inline, body, [winner, *carried])
            return b.if_else(b.emit(ops.LE, 0, winner), again, lambda: carried)

        chunks.in_parallel(_REASON, search)
        return chunks.in_turn(initial, final)
