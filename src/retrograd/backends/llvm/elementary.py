"""Calls of elementary functions: our own approximations where there are some, else libm's.

Note [Slow-path fix-ups]. Some approximations leave out rare arguments, such as huge angles, but a
branch to a slower way would stop a loop from being vectorised. So they end in a call to a fix-up
function, which the optimiser sees only as a pure declaration with vector variants. Afterwards
`inline_fixups` supplies the bodies: a test, and a cold path.
"""

from collections.abc import Callable, Sequence
from typing import Any

from retrograd.backends.llvm import approximations, compositions
from retrograd.backends.llvm.approximations import OUT_OF_REACH, Number, log_anywhere
from retrograd.backends.llvm.layout import register_type
from retrograd.backends.llvm.text import Code, Module, Reg, listed
from retrograd.ir.types import F32, F64, Scalar
from retrograd.runtime import loader

BY_NAME: dict[str, Callable[..., Number]] = approximations.BY_NAME | compositions.BY_NAME
_FIXED_UP = (*OUT_OF_REACH, *compositions.BY_NAME)
_BINARY = ("pow", "atan2", "hypot")
_PURE = "nounwind willreturn memory(none)"
_WIDTHS = (2, 4, 8, 16)
_MOST_INLINED = 200  # in one program; more would cost more to compile than they could save


def is_approximated(name: str, module: Module) -> bool:
    return name in BY_NAME and module.approximate


def apply(code: Code, name: str, type: Scalar, *operands: Reg) -> Reg:
    if not is_approximated(name, code.module):
        return _by_libm(code, name, *operands)
    module = code.module
    if code.loop_depth and not code.in_fallback and module.inlined_functions < _MOST_INLINED:
        module.inlined_functions += 1
        return _approximate(code, name, type, *operands)
    symbol = f"{name}.{type}"
    return _outlined(code, symbol, operands, lambda body, *xs: _approximate(body, name, type, *xs))


def _outlined(code: Code, symbol: str, args: Sequence[Reg], write: Callable[..., Reg]) -> Reg:
    """Call a function whose result is like its arguments, defining it on first use."""
    type = args[0].type
    if symbol not in code.module.helpers:
        code.module.helpers.add(symbol)
        body, params = Code(code.module), [code.fresh(type) for _ in args]
        body.do(f"ret {write(body, *params)}")
        body.define(f"internal {type} @{symbol}({listed(params)}) noinline {_PURE}")
    return code.call(type, symbol, *args)


def _by_libm(code: Code, name: str, *operands: Reg) -> Reg:
    lanes = zip(*map(code.split, operands), strict=True)
    return code.join([call_libm(code, name, *lane) for lane in lanes])


def call_libm(code: Code, name: str, *operands: Reg) -> Reg:
    type = operands[0].type
    symbol = ("tgamma" if name == "gamma" else name) + ("f" if type == "float" else "")
    return code.call(type, symbol, *operands, declare=f"{_PURE} nobuiltin")


def _approximate(code: Code, name: str, type: Scalar, *operands: Reg) -> Reg:
    result = BY_NAME[name](*(Number(code, type, x) for x in operands)).reg
    if name not in _FIXED_UP:
        return result
    one = type.with_lanes(1)
    _declare_fixups(code.module, name, one)
    if type.lanes in _WIDTHS:
        code.module.helpers.add(_fixup(name, type))
        return code.call(result.type, _fixup(name, type), *operands, result)
    lanes = zip(*map(code.split, (*operands, result)), strict=True)
    return code.join([code.call(result.element, _fixup(name, one), *lane) for lane in lanes])


def _fixup(name: str, type: Scalar) -> str:
    return f"fix_up.{name}.{type}"


def _declare_fixups(module: Module, name: str, type: Scalar) -> None:
    wide = [type.with_lanes(lanes) for lanes in _WIDTHS]
    each_varies = "v" * (count := 2 + (name in _BINARY))
    variants = (
        f"_ZGV_LLVM_N{w.lanes}{each_varies}_{_fixup(name, type)}({_fixup(name, w)})" for w in wide
    )
    offer = f' "vector-function-abi-variant"="{",".join(variants)}"'
    for each in (type, *wide):
        symbol, register = _fixup(name, each), register_type(each)
        attributes = f"{_PURE} speculatable{offer if each is type else ''}"
        module.declarations[symbol] = (
            f"declare {register} @{symbol}({listed([register] * count)}) {attributes}"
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
    for name in _FIXED_UP:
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
    for name in _FIXED_UP:
        for type in (F32, F64):
            if _fixup(name, type) in module.declarations:
                for lanes in (1, *_WIDTHS):
                    del module.declarations[symbol := _fixup(name, type.with_lanes(lanes))]
                    if lanes == 1 or symbol in module.helpers:
                        _write_fixup(Code(module), name, type.with_lanes(lanes))
    module.declarations.pop("llvm.compiler.used", None)


def _write_fixup(code: Code, name: str, type: Scalar) -> None:
    *operands, quick = params = [
        code.fresh(register_type(type)) for _ in range(2 + (name in _BINARY))
    ]
    if name in OUT_OF_REACH:
        missed = OUT_OF_REACH[name](Number(code, type, operands[0]))
    else:
        missed = code.compare("uno", quick, quick)
    mask = code.let(f"i{type.lanes}", f"bitcast {missed} to i{type.lanes}")

    def slowly(body: Code, *xs: Reg) -> Reg:
        if name == "log":
            return log_anywhere(Number(body, type, xs[0])).reg
        return _by_libm(body, name, *xs)

    with code.rarely_unless(code.compare("eq", mask, Reg(mask.type, "0"))):
        slow = _outlined(code, f"slow.{name}.{type}", operands, slowly)
        code.do(f"ret {code.select(missed, slow, quick)}")
    code.do(f"ret {quick}")
    signature = f"@{_fixup(name, type)}({listed(params)})"
    code.define(f"linkonce_odr {quick.type} {signature} alwaysinline {_PURE}")
