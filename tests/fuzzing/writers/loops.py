"""Writes random programs that mutate, alias and rebind arrays in every way that we know of.

Every vector has `n` elements and the matrix is `n` by `n`, so any can stand for any other.
"Buffers" never share memory, however they are swapped, which is what keeps the `prange` loops
free of races. "Views" may share it with anything.
"""

import random
from dataclasses import replace

from fuzzing.samples import DERIVATIVES, Sample
from fuzzing.writers.expressions import ExpressionWriter, Scope

HEADER = """\
import math
from dataclasses import dataclass

import numpy as np
from retrograd import prange

@dataclass
class Box:
    p: np.ndarray
    q: np.ndarray
    s: float
"""
PARAMETERS = "x, y, m, idx, a, b, work"
ARGUMENTS = """\
def arguments(draw, n={}):
    x, y, work, m = draw.floats(n), draw.floats(n), draw.floats(n), draw.floats(n, n)
    return x, y, m, draw.ints(0, n, n), draw.float(), draw.float(), work
"""
FLOAT_ARGUMENTS = (0, 1, 2, 4, 5)


def draw(seed, **checks):
    rng = random.Random(seed)
    wrt = tuple(k for k in FLOAT_ARGUMENTS if rng.random() < 0.6) or (0,)
    sample = Sample(seed, "", wrt=wrt, duals=True).varied(**checks or {"jit": 3, **DERIVATIVES})
    statements = rng.choice([2, 4, 5] if sample.costly else [3, 4, 6, 10])
    writer = Writer(rng.getrandbits(62), rng.choice([4, 5, 6, 7, 9, 11, 18, 35]))
    sample = replace(sample, source=writer.module(statements, sample.check == "budget"))
    return sample


def indent(lines):
    return [f"    {line}" for line in lines]


def counted_while(counter, test, body):
    """The shrinker leaves the marked lines, without which the loop might never end."""
    return [f"{counter} = 0", f"while {test}:  # keep", *indent([f"{counter} += 1  # keep", *body])]


class Writer(ExpressionWriter):
    MOST_REPEATS = 1200

    def __init__(self, seed, n):
        super().__init__(seed, n)
        self.functions = []
        self.statements_left = 0
        # Leaving out many kinds of statement makes each of the others meet more often.
        self.weights = {
            kind: weight * self.pick(0, 0.2, 1, 3) + 0.001 for kind, weight in STATEMENTS.items()
        }

    # Statements. Each gives its lines, or nothing if it does not fit the scope.

    def block(self, s, most=3):
        lines = []
        for _ in range(self.random.randint(1, most)):
            lines += self.statement(s)
        return lines

    def statement(self, s):
        self.statements_left -= 1
        while self.statements_left > 0:
            (kind,) = self.random.choices(list(self.weights), list(self.weights.values()))
            if lines := kind(self, s) or (self.chance(0.2) and self.store(s)):
                return lines
        return self.store(s) if self.chance(0.6) else self.assign(s)

    def fits(self, s, trips):
        return s.depth < 4 and s.repeats * trips <= self.MOST_REPEATS

    def update(self, s, place):
        return [
            self.pick(
                f"{place} = {self.bounded(s)}",
                f"{place} = {self.bounded(s)}",
                f"{place} = 0.7 * {place} + 0.3 * {self.bounded(s)}",
                f"{place} = math.sin({place}) * {self.atom(s)} + {self.constant()}",
                f"{place} {self.pick('+=', '-=')} 0.1 * {self.bounded(s)}",
                f"{place} = {place} + 0.1 * {self.atom(s)}",
                f"{place} *= math.cos({self.number(s, 1)})",
                f"{place} = {self.pick('min', 'max')}({place}, {self.bounded(s)})",
                f"{place} = {self.atom(s)}",
            )
        ]

    def assign(self, s):
        return self.update(s, self.pick(*s.targets))

    def store(self, s):
        if s.triples and self.chance(0.4):
            return self.update(s, self.component(s))
        if s.matrix and s.serial and self.chance(0.2):
            return self.update(s, f"m[{self.index(s)}, {self.index(s)}]")
        return self.update(s, self.element(s, s.writable))

    def exchange(self, s):
        first, second = (
            self.pick(self.element(s, s.writable), self.pick(*s.targets)) for _ in "ab"
        )
        return [f"{first}, {second} = {second}, {first}"]

    def through_tuple(self, s):
        name = self.name("triple")
        items = ", ".join(self.number(s, 1) for _ in range(3))
        target = self.pick(*s.targets)
        chosen = f"{name}[({self.index(s)}) % 3]"
        return [f"{name} = ({items})", *self.store(s), f"{target} = math.sin({chosen} + {name}[0])"]

    def assign_slice(self, s):
        target, source = self.view(s), self.pick(self.view(s), *s.vectors)
        return [
            self.pick(
                f"{target}[1:] = {source}[:-1]",
                f"{target}[:-2] = {source}[2:]",
                f"{target}[:] = {source}",
                f"{target}[::2] = {self.atom(s)}",
                f"{target}[:] = 0.0",
                "m[:, :] = m.T" if s.matrix and s.serial else f"{target}[:2] = {source}[-2:]",
            )
        ]

    def whole_array(self, s):
        if not self.fits(s, self.n):
            return None
        target, formula, scalar = self.view(s), self.formula(s), self.pick(*s.targets)
        return [
            self.pick(
                f"{target}[:] = {formula}",
                f"{target}[1:] += 0.1 * ({formula})[:-1]",
                f"{target}[:-1] -= 0.2 * {self.view(s)}[1:]",
                f"{target}[:] *= np.cos({self.view(s)})",
                f"{self.pick(*s.buffers, f'{target}[:]')} = {formula}",
                f"{scalar} = np.sum({formula}) / n",
                f"{scalar} = ({formula}).max()",
            )
        ]

    def change_index(self, s):
        if s.serial:
            return [f"idx[{self.index(s)}] = ({self.index(s)} + idx[{self.index(s)}] + 1) % n"]

    def repoint_view(self, s):
        return s.views and [f"{self.pick(*s.views)} = {self.view(s)}"]

    def swap(self, s):
        if len(s.buffers) > 1:
            names = self.random.sample(s.buffers, min(len(s.buffers), self.pick(2, 2, 3)))
            line = f"{', '.join(names)} = {', '.join(names[1:] + names[:1])}"
            return [f"if {self.condition(s)}:", f"    {line}"] if self.chance(0.3) else [line]

    def reallocate(self, s):
        if s.buffers and self.fits(s, self.n):
            name, buffer, i = self.name("new"), self.pick(*s.buffers), self.name("i")
            if self.chance(0.4):
                return [f"{buffer} = {self.pick(self.fresh(s), f'{buffer}[::-1]')}"]
            value = self.bounded(s.inside(self.n, indices=[i]))
            filling = [f"for {i} in range(n):", f"    {name}[{i}] = {value}"]
            return [f"{name} = np.empty(n)", *filling, f"{buffer} = {name}"]

    def scratch(self, s):
        name = self.name("tmp")
        inner = replace(s, vectors=(*s.vectors, name, name), writable=(*s.writable, name, name))
        return [f"{name} = {self.fresh(s)}", *self.block(inner), *self.assign(inner)]

    def small_array(self, s):
        name, k = self.name("small"), self.name("k")
        inner = replace(s, triples=(*s.triples, name))
        made = self.pick("np.zeros(3)", f"np.full(3, {self.atom(s)})", f"{self.view(s)}[1:4]")
        filling = self.update(inner.inside(3, indices=[k]), f"{name}[{k}]")
        lines = [f"{name} = {made}", f"for {k} in range(3):", *indent(filling), *self.block(inner)]
        if s.triples and s.serial and "[1:4]" not in made:
            lines.append(f"{s.triples[-1]}[:] = {name}[::-1]")
        return [*lines, f"{self.pick(*s.targets)} = math.sin({self.component(inner)})"]

    def stencil(self, s):
        """Reads or adds at constant offsets, along vectors or over the matrix."""
        if not self.fits(s, self.n):
            return None
        i, j, out, source = self.name("i"), self.name("j"), self.view(s), self.pick(*s.vectors)
        loop, offsets = "range", self.random.sample(["- 2", "- 1", "+ 0", "+ 1", "+ 2"], 3)
        if s.serial and len(s.buffers) > 1 and self.chance(0.6):
            loop, (out, source) = "prange", self.random.sample(s.buffers, 2)
        trips = self.pick("2, n - 2", "2, n - 2", "n - 2", "n - 3, 1, -1")
        a, b, c = (f"{source}[{i} {offset}]" for offset in offsets)
        first = self.pick(a, f"math.sin({a})")
        body = [f"{out}[{i}] = 0.3 * {out}[{i}] + 0.4 * {first} - {b} * {c} / 4"]
        if self.chance(0.3):
            body = [f"{out}[{i} {k}] += 0.1 * math.sin({self.pick(a, b, c)})" for k in offsets]
        elif s.matrix and s.serial and self.chance(0.5) and self.fits(s, self.n**2):
            a, b, c = (f"m[{i} {self.pick(*offsets)}, {j} {offset}]" for offset in offsets)
            update = f"{out}[{self.pick(i, j)}] += (math.sin({a} * {b}) - {c}) / n"
            body = [f"for {j} in range(2, n - 2):", f"    {update}"]
            loop = loop if out in s.buffers and out != source else "range"
        return [f"for {i} in {loop}({trips}):", *indent(body)]

    def branch(self, s):
        if self.fits(s, 1):
            lines = [f"if {self.condition(s)}:", *indent(self.block(s.inside(), 2))]
            if self.chance(0.5):
                lines += ["else:", *indent(self.block(s.inside(), 2))]
            return lines

    def leave(self, s):
        ways = ["break", "continue"] * 2 * s.in_loop
        ways += [s.exit.format(self.number(s))] if s.exit and s.depth else []
        return ways and [f"if {self.condition(s)}:", f"    {self.pick(*ways)}"]

    def element_loop(self, s):
        if self.fits(s, self.n):
            i, item = self.name("i"), self.name("item")
            if self.chance(0.15):
                body = self.block(s.inside(self.n, indices=[i], scalars=[item]))
                return [f"for {i}, {item} in enumerate({self.view(s)}):", *indent(body)]
            body = self.block(s.inside(self.n, indices=[i]))
            return [f"for {i} in range({self.trips(s)}):", *indent(body)]

    def time_loop(self, s):
        trips, t = self.pick(2, 5, 6, 19), self.name("t")
        if self.fits(s, trips):
            body = self.block(s.inside(trips, counters=[t]), 4)
            bound = self.pick(str(trips), f"n - {self.n - trips}")
            return [f"for {t} in range({bound}):", *indent(body)]

    def while_loop(self, s):
        trips, t = self.pick(3, 7, 21), self.name("count")
        if self.fits(s, trips):
            inner = s.inside(trips, counters=[t])
            test = f"{t} < {trips} and ({t} < {trips - 3} or {self.condition(inner)})"
            return counted_while(t, test, self.block(inner))

    def long_loop(self, s):
        inner = replace(s.inside(10, counters=["count"]), in_loop=False, exit="")
        body = self.sweep(inner)
        while self.statements_left > 2:
            body += self.statement(inner)
        if self.chance(0.3):
            return counted_while("count", "count < 70", body)
        return [f"for count in range(n + {self.pick(30, 31)}):", *indent(body)]

    def sweep(self, s):
        """Every element of one vector is rewritten from its neighbours in others."""
        if self.fits(s, self.n):
            i = self.name("i")
            line = self.update(s.inside(self.n, indices=[i]), f"{self.pick(*s.writable)}[{i}]")
            return [f"for {i} in range({self.trips(s)}):", *indent(line)]

    def all_pairs(self, s):
        """Reads so often that a snapshot is the cheapest tape, and then overwrites."""
        if not (s.serial and len(s.buffers) > 1 and self.fits(s, self.n**2 // 2)):
            return None
        (source, force), i, j = self.random.sample(s.buffers, 2), self.name("i"), self.name("j")
        total, loop = self.name("total"), self.pick("range", "prange")
        guard, other = self.pick(
            ("True", j),
            (f"{i} != {j}", j),
            (f"{j} + 2 < n", f"{j} + 2"),
            (f"{j} > 0", f"{j} - 1"),
            ("True", f"{j} - 2"),
            ("True", f"{j} - {i}"),
            (f"{i} + {j} < n", f"{i} + {j}"),
            ("True", f"idx[{j}]"),
        )
        return [
            f"for {i} in {loop}({self.pick('n', '1, n - 1')}):",
            f"    {total} = 0.0",
            f"    for {j} in range({self.trips(s.inside(indices=[i]))}):",
            f"        if {guard}:",
            f"            {total} += math.sin({source}[{other}] * {source}[{i}] + a)",
            f"    {force}[{i}] = {total} / n",
            f"for {i} in {loop}({self.pick('n', '1, n', '0, n, 2')}):",
            f"    {source}[{i}] += 0.3 * {force}[{i}]",
        ]

    def parallel_loop(self, s):
        if not (s.serial and len(s.buffers) > 1 and self.fits(s, self.n)):
            return None
        i, own, tmp, total = (self.name(stem) for stem in ("i", "own", "tmp", "total"))
        out = self.pick(*s.buffers)
        others = tuple(each for each in s.buffers if each != out)
        shared = replace(s.inside(self.n, indices=[i]), vectors=others, serial=False, exit="")
        shared = replace(shared, buffers=(), views=(), triples=(), callees=(), in_loop=False)
        body, inner = [f"{own} = {self.number(shared)}"], shared.inside(scalars=[own])
        if self.chance(0.6):
            inner = replace(inner, targets=(own,), writable=(tmp,), vectors=(*others, tmp))
            inner = replace(inner, depth=2, callees=tuple(f for f in s.callees if "pure" in f))
            scratch = self.fresh(shared)
            if s.matrix and self.chance(0.5):  # a row of its own, in place
                scratch, inner = f"m[{i}]", replace(inner, matrix=False)
            body += [f"{tmp} = {scratch}", *self.block(inner)]
            if not inner.matrix and s.matrix:
                body[0] = f"{own} = {self.number(replace(shared, matrix=False))}"
        value = self.bounded(inner)
        writes = self.pick(
            self.update(inner, f"{out}[{i}]"),
            self.update(inner, f"{out}[n - 1 - {i}]"),
            [f"{out}[{i}] = {others[0]}[{i} - 1] * {own} - 0.4 * {others[0]}[({i} + 1) % n]"],
            [f"{out}[{self.pick(f'idx[{i}]', f'{i} // 2', '0', f'{i} - 1')}] += 0.2 * {value}"],
            [f"{out}[idx[{i}]] = max({out}[idx[{i}]], {value})"],
        )
        body += [f"if {self.condition(inner)}:", *indent(writes)] if self.chance(0.2) else writes
        value = self.bounded(inner)
        body.append(
            self.pick(
                f"{total} += 0.2 * {value}",
                f"{total} -= {own} / n",
                f"{total} *= 1.0 + 0.1 * {value}",
                f"{total} = min({total}, {value})",
                f"{total} = max({total}, {value})",
            )
        )
        header = f"for {i} in prange({self.pick('n', 'n', '1, n - 1', '0, n, 2')}):"
        after = f"{self.pick(*s.targets)} = math.sin({total})"
        return [f"{total} = {self.atom(s)}", header, *indent(body), after]

    def call(self, s):
        if s.callees and self.fits(s, 4 * self.n):
            callee, target = self.pick(*s.callees), self.pick(*s.targets)
            arguments = f"{self.view(s)}, {self.view(s)}, idx, {self.atom(s)}, {self.pick(0, 1, 2)}"
            vector = self.pick(*s.views, "_")
            return [f"{target}, {vector} = {callee}({arguments})"]

    def closure(self, s):
        if s.serial and s.depth == 0:
            name = self.name("inner")
            inner = replace(s.inside(scalars=["arg"]), targets=("arg",), buffers=(), views=())
            body = [*self.block(replace(inner, exit="return {}")), f"return {self.bounded(inner)}"]
            first, second = (f"{self.pick(*s.targets)} = {name}({self.atom(s)})" for _ in "ab")
            return [f"def {name}(arg):", *indent(body), first, *self.statement(s), second]

    def turn_box(self, s):
        if "box.p" in s.buffers and self.chance(0.3):
            return [f"box = Box(box.q, box.p, {self.atom(s)})"]
        if "box.p" in s.buffers:
            name = self.name("turn")
            inner = Scope(("a", "box.s"), ("box.s",), *[("box.p", "box.q")] * 3, repeats=s.repeats)
            body = ["n = len(idx)", *self.block(inner), *self.swap(inner)]
            self.functions.append([f"def {name}(box, idx, a):", *indent(body)])
            return [f"{name}(box, idx, {self.atom(s)})"]

    # Functions

    def helper(self, callees):
        """It returns a number and a vector. A pure one writes to none of its arguments."""
        pure = self.chance(0.3)
        name, self.statements_left = self.name("pure" if pure else "helper"), 5
        writable = ("own",) if pure else ("p", "q", "own")
        s = Scope(("a", "c"), ("c",), ("p", "q", "own"), writable, repeats=40, serial=not pure)
        s = replace(s, exit=f"return math.sin({{}}), {self.pick(*writable)}")
        s = replace(s, callees=tuple(f for f in callees if "pure" in f or not pure))
        body = ["n = len(p)", "c = 0.5 * a", f"own = {self.pick('np.zeros(n)', 'q.copy()')}"]
        body += self.block(s, 2)
        if self.chance(0.4):
            again = f"c, _ = {name}(q, {self.pick('p', 'own', 'p[::-1]')}, idx, c, depth - 1)"
            body += ["if depth > 0:", f"    {again}"]
        body += [*self.block(s, 2), s.exit.format(f"c + {self.number(s)}")]
        self.functions.append([f"def {name}(p, q, idx, a, depth):", *indent(body)])
        return name

    def module(self, statements, simulation):
        """A `simulation` does nearly all its work in one long loop."""
        callees = ()
        for _ in range(self.pick(0, 0, 0, 0, 1, 1, 2)):
            callees += (self.helper(callees),)
        self.statements_left = statements
        lines = ["n = len(x)", "c = 0.3", "z = np.zeros_like(x)"]
        buffers, targets, views = ("x", "y", "z"), ("b", "c"), self.pick((), ("v",), ("v", "w"))
        if self.chance(0.3):
            lines.append("box = Box(work, y.copy(), a)")
            buffers, targets = (*buffers, "box.p", "box.q"), (*targets, "box.s")
        elif self.chance(0.3):
            buffers += ("work",)
        s = Scope(("a", *targets), targets, buffers, buffers, buffers, matrix=self.chance(0.5))
        lines += [f"{view} = {self.view(s)}" for view in views]
        s = replace(s, vectors=buffers + views, writable=buffers + views, views=views)
        s = replace(s, callees=callees, exit=f"return a * {{}}, {self.pick(*buffers)}")
        if simulation:
            lines += self.long_loop(s)
        elif self.chance(0.5):
            steps = self.pick(2, 5, 7)
            body = self.block(s.inside(steps, counters=["step"]), 4)
            lines += [f"for step in range(n - {self.n - steps}):", *indent(body)]
        while self.statements_left > 0:
            lines += self.statement(s)
        lines += [
            f"total = a * {' + '.join(targets)}",
            f"for k in {self.pick('range', 'prange')}(n):",
        ]
        for vector in [*self.random.sample(s.vectors, 3), *["m[k - 1]"] * s.matrix]:
            term = self.pick("math.sin({} + k)", "{} * (k + 1) / n").format(f"{vector}[k]")
            lines.append(f"    total += {term}")
        if self.chance(0.4):
            inner = replace(s.inside(self.n, indices=["k"], scalars=["own"]), targets=("own",))
            nest = [f"for j in range({self.trips(inner)}):", *indent(self.assign(inner))]
            lines += indent([f"own = {self.atom(s)}", *nest, "total += own"])
        lines.append(f"return total, {self.pick(*s.vectors)}")
        self.functions.append([f"def program({PARAMETERS}):", *indent(lines)])
        functions = ("\n".join(each) + "\n" for each in self.functions)
        return "\n".join([HEADER, ARGUMENTS.format(self.n), *functions])


STATEMENTS = {
    Writer.assign: 2,
    Writer.store: 3,
    Writer.exchange: 0.7,
    Writer.through_tuple: 0.4,
    Writer.assign_slice: 1,
    Writer.whole_array: 2,
    Writer.change_index: 1,
    Writer.repoint_view: 1.5,
    Writer.swap: 2,
    Writer.reallocate: 1,
    Writer.scratch: 0.7,
    Writer.small_array: 1,
    Writer.stencil: 1.5,
    Writer.branch: 1.5,
    Writer.leave: 1.5,
    Writer.element_loop: 3,
    Writer.time_loop: 1.5,
    Writer.while_loop: 1.2,
    Writer.sweep: 1.5,
    Writer.all_pairs: 1,
    Writer.parallel_loop: 2,
    Writer.call: 3,
    Writer.closure: 0.5,
    Writer.turn_box: 1.5,
}
