"""Elementary functions."""

from retrograd.backends.cpu.text import Code, Reg

_PURE = "nounwind willreturn memory(none) nobuiltin"


def call(code: Code, name: str, *operands: Reg) -> Reg:
    type = operands[0].type
    symbol = ("tgamma" if name == "gamma" else name) + ("f" if type == "float" else "")
    return code.call(type, symbol, *operands, declare=_PURE)
