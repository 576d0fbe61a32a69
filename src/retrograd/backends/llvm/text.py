"""Writes LLVM text, which is several times faster than building it as objects."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from retrograd.runtime.context import WORD


class Reg(NamedTuple):
    """A typed LLVM operand: a register or a literal."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def is_literal(self) -> bool:
        return self.name[0] != "%"

    @property
    def lanes(self) -> int:
        return int(self.type[1:].split()[0]) if self.type[0] == "<" else 1

    @property
    def element(self) -> str:
        return self.type[:-1].split()[2] if self.type[0] == "<" else self.type


def i64(value: int) -> Reg:
    return Reg("i64", str(value))


ZERO, ONE, NULL = i64(0), i64(1), Reg("ptr", "null")


def vector(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def literal(element: str, lanes: int, text: str) -> Reg:
    """The same literal in every lane."""
    return Reg(vector(element, lanes), text if lanes == 1 else f"splat ({element} {text})")


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


_LOCAL_NAME = re.compile(r"(?<=%)[a-z]+\d+|(?<=\n)[a-z]+\d+(?=:)|!\d+")
_LOOP_NUMBER = re.compile(r'"retrograd\.loop", i32 (\d+)')
_CLASS_NAME = re.compile(r'"class \d+"')
_NO_DIGITS = str.maketrans("", "", "0123456789")
_REGISTER = re.compile(r"%v\d+")


class Module:
    """The text of one module."""

    def __init__(self, approximate: bool = True) -> None:
        self.approximate = approximate  # whether elementary functions may differ from libm's
        self.numbers = itertools.count()
        self.definitions: list[str] = []
        self.declarations: dict[str, str] = {}
        self.helpers: set[str] = set()  # the functions defined on first use
        self.inlined_functions = 0
        self.twins: list[tuple[int, int]] = []  # by number, loops that share their code
        self._metadata: dict[str, str] = {}
        self._nodes: dict[str, str] = {}  # the operands of each piece of metadata
        self._first: dict[str, tuple[str, str] | None] = {}  # by text less digits, until outlined
        self._shared: dict[str, tuple[str, list[int]]] = {}  # by outline: a symbol, and its loops

    def metadata(self, *operands: str) -> str:
        """The node with these operands."""
        text = listed(operands)
        if text not in self._metadata:
            name = self._metadata[text] = f"!{next(self.numbers)}"
            self.definitions.append(f"{name} = !{{{text}}}")
            self._nodes[name] = text
        return self._metadata[text]

    def distinct(self, *operands: str, names_itself: bool = False) -> str:
        name = f"!{next(self.numbers)}"
        text = listed((name, *operands) if names_itself else operands)
        self.definitions.append(f"{name} = distinct !{{{text}}}")
        self._nodes[name] = text
        return name

    def share(self, head: str, symbol: str, rest: str) -> str:
        """Define a function, unless one differs from it only in names. Gives the one to call."""
        skeleton, known = (head + rest).translate(_NO_DIGITS), symbol
        if skeleton not in self._first:  # an outline is slow, and is made only to compare two
            self._first[skeleton] = symbol, head + rest
        else:
            if waiting := self._first[skeleton]:
                self._first[skeleton] = None
                self._match(*waiting)
            known = self._match(symbol, head + rest)
        if known == symbol:
            self.definitions.append(f"define {head} @{symbol}{rest}")
        return known

    def _match(self, symbol: str, text: str) -> str:
        """The first function with the same outline."""
        outline, loops = self._outline(text)
        known, its_loops = self._shared.setdefault(outline, (symbol, loops))
        if known != symbol:
            self.twins += zip(its_loops, loops, strict=True)
        return known

    def _outline(self, text: str) -> tuple[str, list[int]]:
        """The text and its metadata, renumbered from zero; and the numbers that its loops had."""
        numbers: dict[str, str] = {}
        texts, loops = [text], list[int]()

        def renumbered(found: re.Match[str]) -> str:
            if (name := found[0]) not in numbers:
                is_foreign = name[0] == "!" and name not in self._nodes
                numbers[name] = name if is_foreign else f"#{len(numbers)}"
                if (node := self._nodes.get(name)) is not None:
                    loops.extend(map(int, _LOOP_NUMBER.findall(node)))
                    texts.append(_CLASS_NAME.sub("", _LOOP_NUMBER.sub("", node)))
            return numbers[name]

        return "\n".join([_LOCAL_NAME.sub(renumbered, each) for each in texts]), loops

    def __str__(self) -> str:
        return "\n".join([*self.declarations.values(), *self.definitions, ""])


class Phi(NamedTuple):
    """A phi whose line is completed as its predecessors are written."""

    reg: Reg
    line: int


class Code:
    """The body of one function. Names are unique within the module."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.prologue: list[str] = []
        self.lines: list[str] = []
        self.cold_lines: list[str] = []
        self.block = "start"
        self.loop_depth = 0
        self.in_fallback = False  # whether a loop around here is rarely run

    def define(self, signature: str) -> None:
        """Add the finished function to the module."""
        self.module.definitions.append(f"define {signature} {self._body()}")

    def share(self, result: str, stem: str, params: Iterable[object], attributes: str) -> str:
        """Add it as an internal function, unless the module has its like. Gives the symbol."""
        rest = f"({listed(params)}) {attributes} {self._body()}"
        return self.module.share(f"internal {result}", self.label(stem), rest)

    def used(self, outer: Iterable[Reg]) -> list[Reg]:
        """The registers of another function that this one names, in order of use."""
        by_name = {reg.name: reg for reg in outer}
        return [by_name[n] for n in dict.fromkeys(_REGISTER.findall(self._body())) if n in by_name]

    def _body(self) -> str:
        return "\n".join(["{", "start:", *self.prologue, *self.lines, *self.cold_lines, "}"])

    # Instructions

    def fresh(self, type: str) -> Reg:
        return Reg(type, f"%v{next(self.module.numbers)}")

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def let(self, type: str, instruction: str) -> Reg:
        result = self.fresh(type)
        self.lines.append(f"{result.name} = {instruction}")
        return result

    def binary(self, opcode: str, x: Reg, y: Reg) -> Reg:
        return self.let(x.type, f"{opcode} {x}, {y.name}")

    def compare(self, predicate: str, x: Reg, y: Reg) -> Reg:
        opcode = "fcmp" if x.element in ("float", "double") else "icmp"
        return self.let(vector("i1", x.lanes), f"{opcode} {predicate} {x}, {y.name}")

    def select(self, condition: Reg, x: Reg, y: Reg) -> Reg:
        return self.let(x.type, f"select {condition}, {x}, {y}")

    def cast(self, opcode: str, x: Reg, element: str) -> Reg:
        type = vector(element, x.lanes)
        return x if type == x.type else self.let(type, f"{opcode} {x} to {type}")

    def add(self, x: Reg, y: Reg, flags: str = "") -> Reg:
        return y if x == ZERO else x if y == ZERO else self.binary(f"add{flags}", x, y)

    def mul(self, x: Reg, y: Reg, flags: str = "") -> Reg:
        """A product of words, folded so that static strides stay literals."""
        if x.is_literal and y.is_literal:
            return i64((int(x.name) * int(y.name) + 2**63) % 2**64 - 2**63)
        return y if x == ONE else x if y == ONE else self.binary(f"mul{flags}", x, y)

    def call(self, result: str, callee: str, *args: Reg, declare: str | None = None) -> Reg:
        """Call a function. If it is external, `declare` gives its attributes."""
        if declare is not None and callee not in self.module.declarations:
            types = listed(arg.type for arg in args)
            self.module.declarations[callee] = f"declare {result} @{callee}({types}) {declare}"
        instruction = f"call {result} @{callee}({listed(args)})"
        if result != "void":
            return self.let(result.removeprefix("zeroext ").removeprefix("noalias "), instruction)
        self.do(instruction)
        return Reg(result, "poison")

    def intrinsic(self, name: str, *args: Reg) -> Reg:
        """An intrinsic with its first operand's type. LLVM declares it and completes its name."""
        return self.call(args[0].type, f"llvm.{name}", *args)

    # Vectors

    def lane(self, x: Reg, index: int) -> Reg:
        return x if x.lanes == 1 else self.let(x.element, f"extractelement {x}, i32 {index}")

    def split(self, x: Reg) -> list[Reg]:
        return [self.lane(x, k) for k in range(x.lanes)]

    def join(self, lanes: Sequence[Reg]) -> Reg:
        if len(lanes) == 1:
            return lanes[0]
        result = Reg(vector(lanes[0].type, len(lanes)), "poison")
        for k, lane in enumerate(lanes):
            result = self.let(result.type, f"insertelement {result}, {lane}, i32 {k}")
        return result

    def splat(self, x: Reg, lanes: int) -> Reg:
        if x.lanes == lanes:
            return x
        if x.is_literal:
            return literal(x.type, lanes, x.name)
        type = vector(x.type, lanes)
        first = self.let(type, f"insertelement {type} poison, {x}, i32 0")
        mask = f"<{lanes} x i32> zeroinitializer"
        return self.let(type, f"shufflevector {first}, {type} poison, {mask}")

    # Memory

    def reserve(self, size: int, align: int = WORD) -> Reg:
        """Bytes in this function's stack frame."""
        memory = self.fresh("ptr")
        self.prologue.append(f"{memory.name} = alloca [{size} x i8], align {align}")
        return memory

    def offset(self, pointer: Reg, bytes: int) -> Reg:
        return self.let("ptr", f"getelementptr i8, {pointer}, i64 {bytes}") if bytes else pointer

    def load_word(self, type: str, pointer: Reg, index: int = 0, tags: str = "") -> Reg:
        return self.let(type, f"load {type}, {self.offset(pointer, WORD * index)}{tags}")

    def store_words(self, values: Iterable[Reg], pointer: Reg, first: int = 0) -> None:
        for index, value in enumerate(values, first):
            self.do(f"store {value}, {self.offset(pointer, WORD * index)}")

    def words(self, values: Sequence[Reg]) -> Reg:
        """An array on the stack that holds these words."""
        memory = self.reserve(WORD * len(values))
        self.store_words(values, memory)
        return memory

    def clear(self, pointer: Reg, size: int | Reg) -> None:
        count = size if isinstance(size, Reg) else i64(size)
        self.do(f"call void @llvm.memset.p0.i64({pointer}, i8 0, {count}, i1 false)")

    # Control

    def label(self, purpose: str) -> str:
        return f"{purpose}{next(self.module.numbers)}"

    def begin(self, label: str) -> None:
        self.block = label
        self.do(f"{label}:")

    def jump(self, label: str, tags: str = "") -> None:
        self.do(f"br label %{label}{tags}")

    def branch(self, condition: Reg, then: str, otherwise: str, tags: str = "") -> None:
        self.do(f"br {condition}, label %{then}, label %{otherwise}{tags}")

    def phi(self, value: Reg, block: str) -> Phi:
        return Phi(self.let(value.type, f"phi {value.type} [{value.name}, %{block}]"), self._last)

    def extend(self, phi: Phi, value: Reg, block: str) -> None:
        self.lines[phi.line] += f", [{value.name}, %{block}]"

    @property
    def _last(self) -> int:
        return len(self.lines) - 1

    @contextmanager
    def rarely_unless(self, usual: Reg) -> Iterator[str]:
        """Write the cold path taken when `usual` is false. Gives the label for it to rejoin."""
        rare, rest = self.label("rare"), self.label("usual")
        weights = self.module.metadata('!"branch_weights"', "i32 1000000", "i32 1")
        self.branch(usual, rest, rare, f", !prof {weights}")
        outer, self.lines = self.lines, []
        self.begin(rare)
        yield rest
        self.cold_lines += self.lines
        self.lines = outer
        self.begin(rest)
