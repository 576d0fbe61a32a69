"""A matrix product in tiles that stay in registers, with no allocation.

A tile that would cross an edge is moved back inside, and computes some elements a second time. So
there is one loop for every size, and no masks.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce

from retrograd.backends.llvm import arithmetic, memory
from retrograd.backends.llvm.layout import Ref, element_name, number
from retrograd.backends.llvm.text import ONE, ZERO, Code, Reg, i64, listed, vector
from retrograd.ir import ops
from retrograd.ir.types import BOOL, Scalar
from retrograd.runtime import loader

_ROWS = 4  # of a tile, each of two or three vectors: eight sums keep two multipliers busy
_NO = Reg("i1", "false")


def multiply(code: Code, element: Scalar, a: Ref, b: Ref, c: Ref, has_nan: Ref) -> None:
    symbol = f"multiply.{element}"
    args = (a.data, b.data, c.data, *c.extents, a.extents[1], *a.strides, *b.strides)
    if symbol not in code.module.helpers:
        code.module.helpers.add(symbol)
        body = Code(code.module)
        params = [body.fresh(arg.type) for arg in args]
        body.do(f"ret {_Product(body, element, params).write()}")
        body.define(f"internal i1 @{symbol}({listed(params)}) noinline nounwind")
    memory.store(code, memory.element_at(code, has_nan.data, BOOL), code.call("i1", symbol, *args))


class _Product:
    def __init__(self, code: Code, element: Scalar, params: Sequence[Reg]) -> None:
        self.code, self.element, self.name = code, element, element_name(element)
        self.a, self.b, self.c, self.m, self.n, self.depth, *strides = params
        self.a_down, self.a_along, self.b_down, self.b_along = strides
        self.align = f"align {element.bits // 8}"

    def write(self) -> Reg:
        """Gives whether any element is NaN."""
        code, bits = self.code, 512 if loader.has_avx512() else 256
        gapless = code.compare("eq", self.b_along, ONE)
        self.b, self.b_down = _either(code, gapless, lambda: [self.b, self.b_down], self.packed)
        return self.widest(bits // self.element.bits)[0]

    def widest(self, lanes: int) -> list[Reg]:
        """The whole product, in vectors of so many lanes, or of fewer if one would hold a row."""
        code = self.code

        def panels(left: Reg, state: Sequence[Reg]) -> list[Reg]:
            # Three vectors are best, unless that would leave just one for the last panel.
            rest = code.binary("sub", self.n, left)
            vectors = code.binary("udiv", code.add(rest, i64(lanes - 1)), i64(lanes))
            is_wide = code.binary(
                "or", code.compare("eq", vectors, i64(3)), code.compare("sgt", vectors, i64(4))
            )
            wide, slim = (partial(self.panel, left, state[0], count, lanes) for count in (3, 2))
            return _either(code, is_wide, wide, slim)

        whole = partial(_loop, code, self.n, [_NO], panels)
        if lanes == ops.NARROWEST_PRODUCT:
            return whole()
        return _either(code, self.exceeds(lanes), whole, partial(self.one_panel, lanes // 2))

    def one_panel(self, lanes: int) -> list[Reg]:
        """The whole product, if two vectors of so many lanes hold a row."""

        def panel() -> list[Reg]:
            return self.panel(ZERO, _NO, 2, lanes)[1:]

        if lanes == ops.NARROWEST_PRODUCT:
            return panel()
        return _either(self.code, self.exceeds(lanes), panel, partial(self.one_panel, lanes // 2))

    def exceeds(self, columns: int) -> Reg:
        return self.code.compare("sgt", self.n, i64(columns))

    def at(self, data: Reg, offset: Reg) -> Reg:
        return self.code.let("ptr", f"getelementptr {self.name}, {data}, {offset}")

    def load(self, data: Reg, offset: Reg, lanes: int = 1) -> Reg:
        type = vector(self.name, lanes)
        return self.code.let(type, f"load {type}, {self.at(data, offset)}, {self.align}")

    def store(self, value: Reg, data: Reg, row: Reg, column: Reg) -> None:
        place = self.at(data, self.code.add(self.code.mul(row, self.n), column))
        self.code.do(f"store {value}, {place}, {self.align}")

    def clamped(self, first: Reg, count: int, step: int, extent: Reg) -> list[Reg]:
        code, last = self.code, self.code.binary("sub", extent, i64(step))
        return [code.intrinsic("smin", code.add(first, i64(k * step)), last) for k in range(count)]

    def packed(self) -> list[Reg]:
        """A copy of the second factor whose rows have no gaps, and the step between them."""
        code, lanes = self.code, ops.NARROWEST_PRODUCT
        copy = code.reserve(ops.LARGEST_FACTOR * self.element.bits // 8, align=64)

        def strip(left: Reg, _: object) -> list[Reg]:
            (first,) = self.clamped(left, 1, lanes, self.n)
            columns = (code.add(first, i64(k)) for k in range(lanes))
            tops = [self.at(self.b, code.mul(column, self.b_along)) for column in columns]

            def row(p: Reg, _: object) -> list[Reg]:
                down = code.mul(p, self.b_down)
                self.store(code.join([self.load(top, down) for top in tops]), copy, p, first)
                return [code.add(p, ONE)]

            _loop(code, self.depth, [], row)
            return [code.add(left, i64(lanes))]

        _loop(code, self.n, [], strip)
        return [copy, self.n]

    def panel(self, left: Reg, found: Reg, vectors: int, lanes: int) -> list[Reg]:
        """So many columns of every row. Gives the next column, and whether a NaN has been found."""
        code, wide = self.code, self.element.with_lanes(lanes)
        columns = self.clamped(left, vectors, lanes, self.n)

        def band(top: Reg, state: Sequence[Reg]) -> list[Reg]:
            rows = self.clamped(top, _ROWS, 1, self.m)
            sums = self.tile(rows, columns, wide)
            places = ((row, column) for row in rows for column in columns)
            for total, place in zip(sums, places, strict=True):
                self.store(total, self.c, *place)
            pairs = zip(sums[::2], sums[1::2], strict=True)
            unordered = reduce(partial(code.binary, "or"), (code.compare("uno", *p) for p in pairs))
            found = code.binary("or", state[0], arithmetic.total(code, unordered))
            return [code.add(top, i64(_ROWS)), found]

        return [code.add(left, i64(vectors * lanes)), *_loop(code, self.m, [found], band)]

    def tile(self, rows: Sequence[Reg], columns: Sequence[Reg], wide: Scalar) -> list[Reg]:
        code, fma = self.code, partial(arithmetic.apply, self.code, ops.FMA, wide)
        starts = [self.at(self.a, code.mul(row, self.a_down)) for row in rows]
        tops = [self.at(self.b, column) for column in columns]

        def term(p: Reg, sums: Sequence[Reg]) -> list[Reg]:
            along, down, before = code.mul(p, self.a_along), code.mul(p, self.b_down), iter(sums)
            ys = [self.load(top, down, wide.lanes) for top in tops]
            xs = (code.splat(self.load(start, along), wide.lanes) for start in starts)
            return [code.add(p, ONE, " nsw"), *(fma(x, y, next(before)) for x in xs for y in ys)]

        return _loop(code, self.depth, [number(0, wide)] * (len(rows) * len(columns)), term)


def _either(
    code: Code, condition: Reg, then: Callable[[], list[Reg]], otherwise: Callable[[], list[Reg]]
) -> list[Reg]:
    first, second, end = map(code.label, ("then", "else", "endif"))
    code.branch(condition, first, second)
    arms = []
    for label, arm in (first, then), (second, otherwise):
        code.begin(label)
        arms.append((arm(), code.block))
        code.jump(end)
    code.begin(end)
    phis = [code.phi(value, arms[0][1]) for value in arms[0][0]]
    for phi, value in zip(phis, arms[1][0], strict=True):
        code.extend(phi, value, arms[1][1])
    return [phi.reg for phi in phis]


def _loop(
    code: Code, end: Reg, initial: Sequence[Reg], body: Callable[[Reg, Sequence[Reg]], list[Reg]]
) -> list[Reg]:
    """From zero to `end`. `body(counter, state)` gives the next counter, then the next state."""
    before, (head, inside, done) = code.block, map(code.label, ("loop", "body", "done"))
    code.jump(head)
    code.begin(head)
    phis = [code.phi(part, before) for part in (ZERO, *initial)]
    counter, *state = (phi.reg for phi in phis)
    code.branch(code.compare("slt", counter, end), inside, done)
    code.begin(inside)
    for phi, value in zip(phis, body(counter, state), strict=True):
        code.extend(phi, value, code.block)
    plain = code.module.metadata('!"llvm.loop.unroll.disable"')
    code.jump(head, f", !llvm.loop {code.module.distinct(plain, names_itself=True)}")
    code.begin(done)
    return state
