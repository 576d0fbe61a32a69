"""Calls of elementary functions: our own approximations where there are some, else libm's.

Note [Slow-path fix-ups]. Some approximations leave out rare arguments, such as huge angles, but a
branch to a slower way would stop a loop from being vectorised. So they end in a call to a fix-up
function, which the optimiser sees only as a pure declaration with vector variants. Afterwards
`inline_fixups` supplies the bodies: a test, and a cold path.
"""

from collections.abc import Callable
from typing import Any

from retrograd.backends.llvm.approximations import BY_NAME, OUT_OF_REACH, Number, log_anywhere
from retrograd.backends.llvm.layout import register_type
from retrograd.backends.llvm.text import Code, Module, Reg, listed
from retrograd.ir.types import F32, F64, Scalar
from retrograd.runtime import loader

_PURE = "nounwind willreturn memory(none)"
_WIDTHS = (2, 4, 8, 16)
_MOST_INLINED = 200  # in one program; more would cost more to compile than they could save


def is_approximated(name: str, module: Module) -> bool:
    return name in BY_NAME and module.approximate


def apply(code: Code, name: str, type: Scalar, *operands: Reg) -> Reg:
    if not is_approximated(name, code.module):
        lanes = zip(*map(code.split, operands), strict=True)
        return code.join([call_libm(code, name, *lane) for lane in lanes])
    module = code.module
    if code.loop_depth and not code.in_fallback and module.inlined_functions < _MOST_INLINED:
        module.inlined_functions += 1
        return _approximate(code, name, type, *operands)
    (x,) = operands
    return _outlined(code, f"{name}.{type}", x, lambda body, x: _approximate(body, name, type, x))


def _outlined(code: Code, symbol: str, x: Reg, write: Callable[[Code, Reg], Reg]) -> Reg:
    """Call a function of one argument, defining it on first use."""
    if symbol not in code.module.helpers:
        code.module.helpers.add(symbol)
        body, param = Code(code.module), code.fresh(x.type)
        body.do(f"ret {write(body, param)}")
        body.define(f"internal {x.type} @{symbol}({param}) noinline {_PURE}")
    return code.call(x.type, symbol, x)


def call_libm(code: Code, name: str, *operands: Reg) -> Reg:
    type = operands[0].type
    symbol = ("tgamma" if name == "gamma" else name) + ("f" if type == "float" else "")
    return code.call(type, symbol, *operands, declare=f"{_PURE} nobuiltin")


def _approximate(code: Code, name: str, type: Scalar, x: Reg) -> Reg:
    result = BY_NAME[name](Number(code, type, x)).reg
    if name not in OUT_OF_REACH:
        return result
    one = type.with_lanes(1)
    _declare_fixups(code.module, name, one)
    return code.call(x.type, _fixup(name, type), x, result)


def _fixup(name: str, type: Scalar) -> str:
    return f"fix_up.{name}.{type}"


def _declare_fixups(module: Module, name: str, type: Scalar) -> None:
    wide = [type.with_lanes(lanes) for lanes in _WIDTHS]
    variants = (f"_ZGV_LLVM_N{w.lanes}vv_{_fixup(name, type)}({_fixup(name, w)})" for w in wide)
    offer = f' "vector-function-abi-variant"="{",".join(variants)}"'
    for each in (type, *wide):
        symbol, register = _fixup(name, each), register_type(each)
        attributes = f"{_PURE} speculatable{offer if each is type else ''}"
        module.declarations[symbol] = (
            f"declare {register} @{symbol}({register}, {register}) {attributes}"
        )
    # Unused declarations would be dropped before the vectoriser could call them.
    kept = [f"ptr @{symbol}" for symbol in module.declarations if symbol.startswith("fix_up.")]
    module.declarations["llvm.compiler.used"] = (
        f"@llvm.compiler.used = appending global [{len(kept)} x ptr] [{listed(kept)}]"
    )


def inline_fixups(optimised: Any, context: Any) -> None:
    """See Note [Slow-path fix-ups]."""
    declared = {function.name for function in optimised.functions}
    bodies = Module()
    for name in OUT_OF_REACH:
        for type in (each.with_lanes(lanes) for each in (F32, F64) for lanes in (1, *_WIDTHS)):
            if _fixup(name, type) in declared:
                _write_fixup(Code(bodies), name, type)
    if bodies.definitions:
        keeper = optimised.get_global_variable("llvm.compiler.used")
        keeper.name, keeper.linkage = "unused", "private"
        optimised.link_in(loader.parse(str(bodies), context))
        loader.inline_marked(optimised)


def define_fixups(module: Module) -> None:
    """Supply the bodies at once, for a target whose loops are not vectorised."""
    for name in OUT_OF_REACH:
        for type in (F32, F64):
            if _fixup(name, type) in module.declarations:
                for lanes in (1, *_WIDTHS):
                    del module.declarations[_fixup(name, type.with_lanes(lanes))]
                _write_fixup(Code(module), name, type)
    module.declarations.pop("llvm.compiler.used", None)


def _write_fixup(code: Code, name: str, type: Scalar) -> None:
    x, quick = code.fresh(register_type(type)), code.fresh(register_type(type))
    missed = OUT_OF_REACH[name](Number(code, type, x))
    mask = code.let(f"i{type.lanes}", f"bitcast {missed} to i{type.lanes}")

    def slowly(body: Code, x: Reg) -> Reg:
        if name == "log":
            return log_anywhere(Number(body, type, x)).reg
        return body.join([call_libm(body, name, lane) for lane in body.split(x)])

    with code.rarely_unless(code.compare("eq", mask, Reg(mask.type, "0"))):
        slow = _outlined(code, f"slow.{name}.{type}", x, slowly)
        code.do(f"ret {code.select(missed, slow, quick)}")
    code.do(f"ret {quick}")
    code.define(f"linkonce_odr {x.type} @{_fixup(name, type)}({x}, {quick}) alwaysinline {_PURE}")
