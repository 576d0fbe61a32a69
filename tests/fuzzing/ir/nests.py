"""Random loop nests: both bounds passes keep their results, errors and memory."""

import random

import numpy as np

from fuzzing.ir.text import valid_program
from fuzzing.samples import Sample
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.interpreter import interpret
from retrograd.ir.nodes import Program, Value, const
from retrograd.ir.printer import format_program
from retrograd.ir.types import F64, I64, Array, Scalar
from retrograd.ir.verifier import verify
from retrograd.language.position import Position
from retrograd.optimize.bounds import hoist_checks, remove_proved_checks
from retrograd.optimize.dead_code import remove_dead_code

VECTOR = Array(F64, (None,))


class Writer(Builder):
    """Writes `f(x, y, where, n, k)` the way the front end would."""

    def __init__(self):
        super().__init__([VECTOR, VECTOR, Array(I64, (None,)), I64, I64])
        self.x, self.y, self.where, self.n, self.k = self.params
        self.size = self.dim(self.x, 0)

    def __getattr__(self, name):
        return lambda *operands: self.emit(ops.BY_NAME[name.rstrip("_")], *operands)

    def checked(self, array, index):
        self.at = Position("kernel.py", self.at.line + 1)
        self.emit_all(ops.CHECK_INDEX, index, self.dim(array, 0), attr=0)
        return self.wrap(index, self.dim(array, 0))

    def get(self, array, index):
        return self.load(array, [self.checked(array, index)])

    def bump(self, array, index):
        at = [self.checked(array, index)]
        self.store(array, self.add(self.mul(self.load(array, at), 0.5), self.at.line), at)

    def range(self, start, stop, body, step=1):
        start = start if isinstance(start, Value) else const(start)
        span = self.sub(stop, start) if step > 0 else self.sub(start, stop)
        count = self.floordiv(self.add(span, abs(step) - 1), abs(step))
        self.for_loop(count, (), lambda t: body(self.add(start, self.mul(t, step))) and ())

    def program(self, *results):
        return Program({"f": self.finish(results)}, "f")


class RandomNest(Writer):
    def __init__(self, seed):
        super().__init__()
        self.rng = random.Random(seed)

    def small(self, trips):
        """A loop bound."""
        base = self.rng.choice([self.n, self.size, self.size, const(2), *trips])
        return self.add(base, self.rng.choice([0, 0, 0, -1, -2, 1]))

    def index(self, trips, depth=2):
        rng = self.rng
        if depth == 0 or rng.random() < 0.35:
            leaves = [*trips * 4, self.k, self.n, self.size, const(rng.randint(-2, 3))]
            return rng.choice(leaves)
        x, y = self.index(trips, depth - 1), self.index(trips, depth - 1)
        match rng.choice(
            ["offset"] * 4 + ["binary"] * 5 + ["constant", "load", "select", "narrow"]
        ):
            case "offset":
                return self.add(x, rng.randint(-2, 2))
            case "constant":
                name = rng.choice(["mul", "floordiv", "mod", "shr", "shl"])
                return getattr(self, name)(x, rng.choice([2, 3, -2, 62, 2**62]))
            case "load":
                return self.get(self.where, x)
            case "select":
                return self.select(self.test(trips), x, y)
            case "narrow":
                return self.coerce(self.coerce(x, Scalar(rng.choice("iu"), 8)), I64)
        return getattr(self, rng.choice(["add", "sub", "mul", "min", "max", "mod", "floordiv"]))(
            x, y
        )

    def test(self, trips):
        rng = self.rng
        compare = getattr(self, rng.choice(["lt", "le", "eq", "ne"]))
        test = compare(self.index(trips, 1), self.index(trips, 1))
        if rng.random() < 0.2:
            return rng.choice([self.and_, self.or_])(self.not_(test), self.test(trips))
        return test

    def statements(self, trips, depth):
        rng = self.rng
        for _ in range(rng.randint(1, 2)):
            draw = rng.random()
            if depth and (draw < 0.4 or not trips):
                ends = [rng.choice([const(0), const(1), *trips]), self.small(trips)]
                step = rng.choice([1, 1, 1, 2, -1])
                start, stop = ends if step > 0 else (self.sub(ends[1], 1), self.sub(ends[0], 1))
                self.range(start, stop, lambda i: self.statements([*trips, i], depth - 1), step)
            elif depth and draw < 0.6:
                arm = lambda: self.statements(trips, depth - 1)  # noqa: E731
                self.if_else(self.test(trips), arm, arm if rng.random() < 0.5 else tuple)
            elif draw < 0.63:
                self.check(self.test(trips), ValueError, f"check {self.at.line}")
            elif draw < 0.7:
                loaded = self.get(self.where, trips[-1])
                for offset in rng.sample(range(-1, 3), 2):
                    self.bump(self.y, self.add(loaded, offset))
            else:
                self.bump(rng.choice([self.x, self.y]), self.index(trips))


def run(program, size, other, where, n, k):
    arrays = np.arange(float(size)), np.arange(float(other)), np.array(where, dtype=np.int64)
    try:
        outcome = interpret(program, *arrays, n, k)
    except (IndexError, ValueError) as error:
        outcome = repr(error)
    return outcome, [array.tolist() for array in arrays]


def draw(seed):
    nest = RandomNest(seed)
    nest.statements([], 3)
    return Sample(seed, format_program(nest.program()))


def judge(sample):
    original, rng = valid_program(sample.source), random.Random(sample.seed)
    proved = remove_dead_code(remove_proved_checks(original))
    versions = proved, hoist_checks(original), hoist_checks(proved)
    for version in versions:
        verify(version)
    for _ in range(8):
        where = [rng.randint(-3, 6) for _ in range(rng.choice([3, 12]))]
        k = rng.choice([0, 1, 2, -1, -3, 5, 2**63 - 1, -(2**63), 2**62, 2**32, 2**48])
        args = rng.randint(0, 6), rng.choice([0, 3, 5, 8, 40]), where, rng.randint(-1, 5), k
        expected = run(original, *args)
        for version in versions:
            assert run(version, *args) == expected, f"another outcome\nfor {args}"
