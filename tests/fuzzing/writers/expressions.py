"""Writes the expressions of random programs. They stay smooth, moderate and within bounds."""

import random
from dataclasses import dataclass, replace
from itertools import count


@dataclass(frozen=True)
class Scope:
    """What a statement may name. Only `targets` and `writable` may be changed."""

    scalars: tuple
    targets: tuple
    vectors: tuple
    writable: tuple
    buffers: tuple = ()
    views: tuple = ()
    triples: tuple = ()  # arrays of three elements, which can live in registers
    indices: tuple = ()  # in range(n)
    counters: tuple = ()
    matrix: bool = False
    exit: str = ""  # how to leave the function early, with {} for a number
    callees: tuple = ()
    in_loop: bool = False
    serial: bool = True  # outside every prange
    repeats: int = 1  # how often the statement may run
    depth: int = 0

    def inside(self, trips=1, **added):
        grown = {name: (*getattr(self, name), *more) for name, more in added.items()}
        in_loop = self.in_loop or trips > 1
        return replace(
            self, repeats=self.repeats * trips, depth=self.depth + 1, in_loop=in_loop, **grown
        )


class ExpressionWriter:
    def __init__(self, seed, n):
        self.random, self.n = random.Random(seed), n
        self.serials = count()

    def pick(self, *choices):
        return self.random.choice(choices)

    def chance(self, probability):
        return self.random.random() < probability

    def name(self, stem):
        return f"{stem}{next(self.serials)}"

    def constant(self):
        return f"{self.random.uniform(0.15, 0.85):.3f}"

    def index(self, s):
        known = self.pick(*s.indices, *s.indices[-1:] * 3, "0", "1", "n - 1")
        if self.chance(0.6):
            return known
        return self.pick(
            f"{known} - 1",
            f"n - 1 - ({known})",
            f"({known} + {self.pick(1, 2)}) % n",
            f"idx[{known}]",
            f"({self.pick(*s.counters, known)}) % n",
            f"int(abs({self.pick(*s.scalars)}) * 2.7 + 0.31) % n" if self.chance(0.3) else "-1",
        )

    def element(self, s, vectors):
        return f"{self.pick(*vectors)}[{self.index(s)}]"

    def component(self, s):
        axis = self.pick("0", "1", "2", "-1", f"({self.index(s)}) % 3")
        return f"{self.pick(*s.triples)}[{axis}]"

    def atom(self, s):
        if s.triples and self.chance(0.3):
            return self.component(s)
        if s.matrix and self.chance(0.15):
            return self.pick("m[{}, {}]", "m[{}][{}]").format(self.index(s), self.index(s))
        if self.chance(0.6):
            return self.element(s, s.vectors)
        return self.pick(*s.scalars, *s.scalars[-1:], self.constant())

    def number(self, s, depth=2):
        if depth == 0 or self.chance(0.15):
            return self.atom(s)
        a, b, c = self.number(s, depth - 1), self.number(s, depth - 1), self.constant()
        if self.chance(0.7):
            return self.pick(
                f"{a} * {b}", f"math.sin({a}) * {b}", f"({c} * {a} + 0.3 * {b})", f"math.cos({a})"
            )
        return self.pick(
            f"0.5 * ({a} - {b})",
            f"math.tanh({a} + {b})",
            f"{a} / (1.5 + ({b}) ** 2)",
            f"math.sqrt({c} + ({a}) ** 2)",
            f"math.exp(-abs({a}))",
            f"min({a}, {b})",
            f"max({a}, {b})",
            f"({a} if {self.condition(s)} else {b})",
        )

    def bounded(self, s):
        return self.pick("math.sin({})", "math.tanh({})", "0.6 * {}").format(self.number(s))

    def condition(self, s):
        whole = self.pick(*s.indices, *s.counters, "idx[0]")
        simple = self.pick(
            f"{self.atom(s)} > {self.atom(s)} + 0.0137",
            f"{self.atom(s)} < {self.constant()}1",
            f"{whole} % {self.pick(2, 3)} == {self.pick(0, 1)}",
            f"{whole} > {self.pick(0, 2, 3)}",
        )
        if self.chance(0.15):
            return f"({simple} {self.pick('and', 'or')} {self.condition(s)})"
        return simple

    def view(self, s):
        vector, index = self.pick(*s.writable), self.index(s)
        choices = [vector, f"{vector}[::-1]", f"{vector}[:]"]
        if s.matrix and s.serial:
            choices += [f"m[{index}]", f"m[:, {index}]", f"m.T[{index}]", f"m[{index}, ::-1]"]
        return self.pick(*choices)

    def fresh(self, s):
        vector = self.pick(*s.vectors)
        return self.pick(
            f"{vector}.copy()",
            f"{vector}[::-1].copy()",
            f"np.full(n, {self.atom(s)})",
            "np.zeros(n)",
        )

    def trips(self, s):
        """A range within range(n)."""
        outer = self.pick(*s.indices[-1:], "2")
        return self.pick(
            *["n"] * 4,
            "1, n - 1",
            "n - 1, -1, -1",
            "3",
            f"{self.pick(0, 1)}, n, {self.pick(2, 3)}",
            "n - 1, 0, -2",
            outer,
            f"{outer} + 1, n",
            f"idx[{self.index(s)}]",
        )

    def formula(self, s):
        """An expression on whole vectors."""
        a, b = self.pick(self.view(s), *s.vectors), self.pick(*s.vectors)
        products = [f"(m * {a}).sum(axis={self.pick(0, 1)}) / n"] if s.matrix else []
        return self.pick(
            f"np.sin({a}) * {b}",
            f"0.5 * ({a} - {b}[::-1])",
            f"np.tanh({a} * {self.atom(s)} + {b}[{self.index(s)}])",
            f"np.maximum({a}, 0.3 * {b} + 0.0137)",
            f"np.where({a} > 0.2137, {b}, np.cos({a}))",
            f"np.sin({a} - np.sum({b}) / n)",
            *products,
        )
