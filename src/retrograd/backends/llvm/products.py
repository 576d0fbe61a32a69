"""A matrix product in tiles that stay in registers, with no packing and no allocation.

A tile that would cross an edge is moved back inside, and computes some elements a second time. So
there is one loop for every size, and no masks.
"""

from collections.abc import Callable, Sequence

from retrograd.backends.llvm.arithmetic import apply
from retrograd.backends.llvm.layout import Ref, element_name, number
from retrograd.backends.llvm.text import ZERO, Code, Reg, i64, listed, vector
from retrograd.ir import ops
from retrograd.ir.types import Scalar

_ROWS, _VECTORS = 4, 2  # of a tile: eight sums keep two multipliers busy
_LANES = ops.NARROWEST_PRODUCT


def multiply(code: Code, element: Scalar, a: Ref, b: Ref, c: Ref) -> None:
    symbol = f"multiply.{element}"
    args = (a.data, b.data, c.data, *c.extents, a.extents[1], *a.strides, b.strides[0])
    if symbol not in code.module.helpers:
        code.module.helpers.add(symbol)
        body = Code(code.module)
        params = [body.fresh(arg.type) for arg in args]
        _write_tiles(body, element, *params)
        body.do("ret void")
        body.define(f"internal void @{symbol}({listed(params)}) noinline nounwind")
    code.call("void", symbol, *args)


def _write_tiles(code: Code, element: Scalar, *params: Reg) -> None:
    a, b, c, m, n, depth, a_down, a_along, b_down = params
    name, wide = element_name(element), element.with_lanes(_LANES)
    type, align = vector(name, _LANES), f"align {element.bits // 8}"

    def at(data: Reg, offset: Reg) -> Reg:
        return code.let("ptr", f"getelementptr {name}, {data}, {offset}")

    def clamped(first: Reg, count: int, step: int, extent: Reg) -> list[Reg]:
        last = code.binary("sub", extent, i64(step))
        return [code.intrinsic("smin", code.add(first, i64(k * step)), last) for k in range(count)]

    def tile(rows: Sequence[Reg], columns: Sequence[Reg]) -> None:
        starts = [at(a, code.mul(row, a_down)) for row in rows]
        tops = [at(b, column) for column in columns]

        def term(p: Reg, sums: Sequence[Reg]) -> list[Reg]:
            along, down = code.mul(p, a_along), code.mul(p, b_down)
            ys = [code.let(type, f"load {type}, {at(top, down)}, {align}") for top in tops]
            xs = [code.let(name, f"load {name}, {at(start, along)}, {align}") for start in starts]
            pairs = [(code.splat(x, _LANES), y) for x in xs for y in ys]
            return [apply(code, ops.FMA, wide, *xy, z) for xy, z in zip(pairs, sums, strict=True)]

        sums = _loop(code, depth, 1, [number(0, wide)] * (_ROWS * _VECTORS), term)
        places = [code.add(code.mul(row, n), column) for row in rows for column in columns]
        for place, total in zip(places, sums, strict=True):
            code.do(f"store {total}, {at(c, place)}, {align}")

    def band(top: Reg, _: object) -> list[Reg]:
        rows = clamped(top, _ROWS, 1, m)

        def across(left: Reg, _: object) -> list[Reg]:
            tile(rows, clamped(left, _VECTORS, _LANES, n))
            return []

        return _loop(code, n, _VECTORS * _LANES, [], across)

    _loop(code, m, _ROWS, [], band)


def _loop(
    code: Code,
    end: Reg,
    step: int,
    initial: Sequence[Reg],
    body: Callable[[Reg, Sequence[Reg]], list[Reg]],
) -> list[Reg]:
    before, (head, inside, done) = code.block, map(code.label, ("loop", "body", "done"))
    code.jump(head)
    code.begin(head)
    phis = [code.phi(part, before) for part in (ZERO, *initial)]
    counter, *state = (phi.reg for phi in phis)
    code.branch(code.compare("slt", counter, end), inside, done)
    code.begin(inside)
    following = body(counter, state)
    for phi, value in zip(phis, [code.add(counter, i64(step), " nsw"), *following], strict=True):
        code.extend(phi, value, code.block)
    plain = code.module.metadata('!"llvm.loop.unroll.disable"')
    code.jump(head, f", !llvm.loop {code.module.distinct(plain, names_itself=True)}")
    code.begin(done)
    return state
