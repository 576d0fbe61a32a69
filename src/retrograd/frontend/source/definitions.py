"""Finds a function's syntax tree, and makes sure that it is the code that Python would run."""

import __future__

import ast
import dis
import inspect
import linecache
import re
import sys
import warnings
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType
from typing import Any, TypeAlias

import numpy as np

from retrograd.frontend.source.mangling import mangle
from retrograd.language.errors import CompileError
from retrograd.language.position import Position

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

_NAMED_OPERANDS = frozenset({*dis.hasname, *dis.haslocal, *dis.hasfree, *dis.hascompare})
_INCIDENTAL = frozenset({"PUSH_NULL", "EXTENDED_ARG", "NOP"})
_PRIVATE_NAME = re.compile(r"__(?<!\w__)\w+\b(?<!__)")
_STARRED = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS

_received: dict[str, None] = {}  # the files that are on no disk here, oldest first


def receive_source(file: str, lines: list[str]) -> None:
    if linecache.getlines(file) != lines:
        linecache.cache[file] = sum(map(len, lines)), None, lines, file
    _received.pop(file, None)
    _received[file] = None


@contextmanager
def keeping_generated_source() -> Iterator[None]:
    """Keep the text of functions that are made in here, which `exec` and `eval` throw away.

    It is among the variables of their caller. A text counts only if it compiles to the same code.
    """

    def watch(frame: FrameType, event: str, callee: Any) -> None:
        if event == "c_call" and (callee is exec or callee is eval):
            for text in frame.f_locals.values():
                if isinstance(text, str) and ("def " in text or "lambda" in text):
                    file = f"<generated {zlib.crc32(text.encode()):08x}>"
                    receive_source(file, text.splitlines(keepends=True))

    if sys.getprofile() is not None:  # a profiler that is written in C could not be put back
        yield
        return
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)


def file_of(function: FunctionType) -> str:
    """Cloudpickle erases a function's file name, so then it is the file that has the same code."""
    code = function.__code__
    if linecache.getlines(code.co_filename, function.__globals__):
        return code.co_filename
    files = [*reversed(list(_received)), str(function.__globals__.get("__file__", ""))]
    matching = (file for file in files if _find_in("".join(linecache.getlines(file)), code))
    return next(matching, code.co_filename)


def is_handwritten(method: Any) -> bool:
    """Whether the user wrote it, rather than Python or `dataclass`."""
    if not isinstance(method, FunctionType):
        return False
    code = method.__code__
    return code.co_filename != "<string>" and not code.co_qualname.startswith("__create_fn__")


def is_built_in(function: Any) -> bool:
    """Whether it is one of Python's or NumPy's own, whose signature may be missing or vague."""
    natives = BuiltinFunctionType, np.ufunc, type(np.sum)
    return isinstance(function, natives) or any(function is cls for cls in (bool, int, float))


def find_definition(function: FunctionType, *callers: Position) -> Definition:
    code, file = function.__code__, file_of(function)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError(
            f"`{function.__name__}` uses `async`, which is not supported",
            Position(file, code.co_firstlineno),
            *callers,
            hint="write a plain function",
        )
    for _ in range(2):
        text = "".join(linecache.getlines(file, function.__globals__))
        if text and (definition := _find_in(text, code)) is not None:
            return definition
        linecache.checkcache(file)  # the module may have been edited and reloaded
    if not text:
        raise CompileError(
            f"the source of `{function.__name__}` cannot be found in {file}",
            *callers,
            hint="define the function in a file or a notebook cell, not at the prompt or by exec",
        )
    raise CompileError(
        f"the source of `{function.__name__}` no longer matches the function that was loaded",
        Position(file, code.co_firstlineno),
        *callers,
        hint="the file has changed; reload its module or restart Python",
    )


def _find_in(text: str, code: CodeType) -> Definition | None:
    try:
        tree, codes = _index(text, code.co_flags & __future__.annotations.compiler_flag)
    except (SyntaxError, ValueError):
        return None
    key = (code.co_name, code.co_firstlineno)
    # pytest rewrites the asserts of test modules, so their bytecode matches no source.
    rewritten = any(name.startswith("@py") for each in nested_code(code) for name in each.co_names)
    compiled = codes.get(key, [])
    if not (rewritten or code in compiled or _fingerprint(code) in map(_fingerprint, compiled)):
        return None
    candidates = list(_definitions(tree, *key))
    if len(candidates) > 1:
        candidates = [node for node in candidates if _spans(node, code)]
    return max(candidates, key=lambda node: node.col_offset, default=None)


@lru_cache(maxsize=128)
def _index(text: str, flags: int) -> tuple[ast.Module, dict[Any, list[CodeType]]]:
    """A file's tree, and its compiled functions by name and first line."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has already shown them, on import
        tree = ast.parse(text)
        flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        module = compile(text, "<source>", "exec", flags, dont_inherit=True)
    if _PRIVATE_NAME.search(text):
        mangle(tree)
    codes: dict[Any, list[CodeType]] = {}
    for code in nested_code(module):
        codes.setdefault((code.co_name, code.co_firstlineno), []).append(code)
    return tree, codes


def _definitions(tree: ast.AST, name: str, line: int) -> Iterator[Definition]:
    """Those of this name that begin on this line. Only the statements around it are searched."""
    pending = [tree]
    for node in pending:
        if isinstance(node, ast.stmt):
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            if not first <= line <= (node.end_lineno or line):
                continue
            if isinstance(node, ast.FunctionDef) and (node.name, first) == (name, line):
                yield node
        elif isinstance(node, ast.Lambda) and ("<lambda>", node.lineno) == (name, line):
            yield node
        pending += ast.iter_child_nodes(node)


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def _fingerprint(code: CodeType) -> list[Any]:
    """The instructions, less the details that depend on the code around the function."""
    marks: list[Any] = []
    for each in nested_code(code):
        steps = [step for step in dis.get_instructions(each) if step.opname not in _INCIDENTAL]
        marks += each.co_varnames[: each.co_argcount + each.co_kwonlyargcount], each.co_argcount
        marks += each.co_posonlyargcount, each.co_flags & _STARRED
        offsets = [step.offset for step in steps]
        for step in steps:
            if step.opcode in _NAMED_OPERANDS or step.opname == "BINARY_OP":
                marks.append(step.argval)
            elif step.opcode in dis.hasjrel:
                marks.append((step.opname, bisect_left(offsets, step.argval)))
            elif step.opcode in dis.hasconst:
                marks.append(_spelling(each.co_consts[step.arg or 0]))
            else:
                marks.append((step.opname, step.arg))
    return marks


def _spelling(constant: Any) -> Any:
    if isinstance(constant, frozenset):
        return sorted(map(repr, constant))
    return None if isinstance(constant, CodeType) else repr(constant)


def _spans(node: Definition, code: CodeType) -> bool:
    """Whether a lambda's body holds all of this code. It tells apart lambdas on one line."""
    body: Any = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places: list[Any] = [
        step.positions for step in dis.get_instructions(code) if step.opname != "RETURN_VALUE"
    ]
    places = [at for at in places if at.end_col_offset]
    return bool(places) and all(
        start <= (at.lineno, at.col_offset) and (at.end_lineno, at.end_col_offset) <= end
        for at in places
    )
