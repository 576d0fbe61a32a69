"""Reads the text form that `printer.py` writes. Any fault in the text is a SyntaxError."""

import functools
import json
import re
import sys
from collections.abc import Callable
from enum import Enum
from typing import Any, TypeVar

from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region, Value, const
from retrograd.ir.types import BOOL, OPAQUE, Array, Layout, Record, Scalar, Type
from retrograd.language.position import NOWHERE, Position

T = TypeVar("T")

_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|->|-?\d[\d.]*(?:e[-+]?\d+)?|-?[A-Za-z_][\w.]*|%\d+|\S')
_SCALAR = re.compile(r"(bool|f(?:32|64)|[iu](?:8|16|32|64))(?:x(\d+))?")


_FAULTS = LookupError, ValueError, TypeError, AttributeError, ArithmeticError, RecursionError
_MOST_ARRAYS_OF_ARRAYS = 100  # types are printed and compared recursively


def parse_program(text: str) -> Program:
    parser = _Parser(text)
    try:
        return parser.program()
    except _FAULTS as error:
        raise SyntaxError(f"bad IR at token {parser.next}: {error!r}") from error


class _Parser:
    def __init__(self, text: str) -> None:
        self.tokens: list[str] = [*_TOKEN.findall(text), ""]
        self.next = 0
        self.values: dict[str, Value] = {}
        self.at = NOWHERE

    def peek(self) -> str:
        return self.tokens[self.next]

    def take(self) -> str:
        self.next += 1
        return self.tokens[self.next - 1]

    def accept(self, token: str) -> bool:
        found = self.peek() == token
        self.next += found
        return found

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise ValueError(f"expected {token!r}, found {self.peek()!r}")

    def listed(self, item: Callable[[], T], *ends: str) -> tuple[T, ...]:
        """Items between commas, up to one of `ends`, which is left unread."""
        items: list[T] = []
        while self.peek() not in ends:
            if items:
                self.expect(",")
            items.append(item())
        return tuple(items)

    def closed(self, item: Callable[[], T], end: str) -> tuple[T, ...]:
        items = self.listed(item, end)
        self.expect(end)
        return items

    def program(self) -> Program:
        self.expect("entry")
        entry = self.take()
        overlaps = self.attr() if self.accept("overlaps") else ()
        exports = self.attr() if self.accept("exports") else ()
        functions = {}
        while self.accept("function"):
            name, self.values, self.at = self.take(), {}, NOWHERE
            functions[name] = self.region(0)
        self.expect("")
        return Program(functions, entry, overlaps, exports)

    def region(self, depth: int) -> Region:
        self.expect("{")
        start = self.next
        params = self.definitions(depth)
        if not self.accept("->"):  # those were the first op's results
            params, self.next = (), start
        body: list[Op] = []
        while self.peek() not in ("yield", "}"):
            body.append(self.op(depth))
        yields: tuple[Value, ...] = ()
        if self.accept("yield"):
            self.expect("(")
            yields = self.closed(self.operand, ")")
        self.expect("}")
        return Region(params, tuple(body), yields)

    def definitions(self, depth: int) -> tuple[Value, ...]:
        def definition() -> Value:
            name = self.take()
            self.expect(":")
            self.values[name] = Value(self.type(), depth)
            return self.values[name]

        return self.listed(definition, "=", "->") if self.peek().startswith("%") else ()

    def op(self, depth: int) -> Op:
        if results := self.definitions(depth):
            self.expect("=")
        code = ops.BY_NAME[self.take()]
        self.expect("(")
        args = self.listed(self.operand, ";", ")")
        attr = self.attr() if self.accept(";") else None
        self.expect(")")
        if self.accept("@"):
            file = self.at.file
            if self.peek().startswith('"'):
                file = json.loads(self.take())
                self.expect(":")
            self.at = Position(file, int(self.take()))
        at, regions = self.at, []
        while self.peek() == "{":
            regions.append(self.region(depth + 1))
        return Op(code, args, results, attr, tuple(regions), at)

    def operand(self) -> Value:
        token = self.take()
        if token.startswith("%"):
            return self.values[token]
        self.expect(":")
        return const(json.loads(token), self.type())

    def type(self) -> Type:
        type: Type
        if self.accept("{"):
            type = Record(self.closed(self.type, "}"))
        elif self.accept("opaque"):
            type = OPAQUE
        elif match := _SCALAR.fullmatch(self.take()):
            type = BOOL if match[1] == "bool" else Scalar(match[1][0], int(match[1][1:]))
            type = type.with_lanes(int(match[2] or 1))
        else:
            raise ValueError("expected a type")
        for _ in range(_MOST_ARRAYS_OF_ARRAYS):
            if not self.accept("["):
                return type
            extents = self.listed(lambda: None if self.accept("?") else int(self.take()), ";", "]")
            layout = Layout[self.take().upper()] if self.accept(";") else Layout.CONTIGUOUS
            self.expect("]")
            type = Array(type, extents, layout)
        raise ValueError("too many arrays of arrays")

    def attr(self) -> Any:
        if self.accept("<"):
            return self.closed(self.type, ">")[0]
        if self.accept("("):
            return self.closed(self.attr, ")")
        token = self.take()
        if token == "class":
            module, name = self.attr()
            found = functools.reduce(getattr, name.split("."), sys.modules[module])
            if not isinstance(found, type):
                raise ValueError(f"{name} is not a class")
            return found
        if not token[0].isupper() or token in ("Infinity", "NaN"):
            return json.loads(token)
        name, _, member = token.partition(".")
        kind = getattr(ops, name)
        if issubclass(kind, Enum):
            return kind[member]
        self.expect("(")
        return kind(**dict(self.closed(self.keyword, ")")))

    def keyword(self) -> tuple[str, Any]:
        name = self.take()
        self.expect("=")
        return name, self.attr()
