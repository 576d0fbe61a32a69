"""Annotated source as HTML, which is how notebooks show a report."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

from retrograd.language.position import Position

_OWN_FOLDER = Path(__file__).parent.parent
# Translucent, so that they suit light and dark themes.
_COLOURS = {"loop": "#3b82f640", "tape": "#f59e0b50", "atomic": "#ef444450"}
_CELL = "text-align:left;vertical-align:top;padding:0 .6em;border:none;"


def html_listing(
    title: str, lines: Iterable[Position], remarks: Sequence[tuple[Position, str, str]], footer: str
) -> str:
    """The user's functions that hold these lines. A remark is a line, a label and a text."""
    beside: dict[Position, list[str]] = defaultdict(list)
    for at, label, text in remarks:
        style = f"background:{_COLOURS.get(label, '#88888840')};border-radius:.3em;padding:0 .4em"
        beside[at].append(f'<span style="{style}">{escape(label)}</span> {escape(text)}')
    shown: dict[str, set[int]] = defaultdict(set)
    for at in {*lines, *beside}:
        if at in beside or not Path(at.file).is_relative_to(_OWN_FOLDER):
            shown[at.file].add(at.line)
    rows = "".join(row for file in sorted(shown) for row in _rows(file, shown[file], beside))
    return f"<div><b>{escape(title)}</b><table>{rows}</table><small>{escape(footer)}</small></div>"


def _rows(file: str, lines: set[int], beside: dict[Position, list[str]]) -> Iterator[str]:
    if not (source := linecache.getlines(file)):
        return
    yield f'<tr><td colspan="3" style="{_CELL}opacity:.6">{escape(file)}</td></tr>'
    for line in sorted(lines.union(*_functions_around(source, lines))):
        code = escape(linecache.getline(file, line).rstrip())
        remarks = "<br>".join(beside.get(Position(file, line), ()))
        yield (
            f'<tr style="background:none"><td style="{_CELL}opacity:.6">{line}</td>'
            f'<td style="{_CELL}font-family:monospace;white-space:pre">{code}</td>'
            f'<td style="{_CELL}">{remarks}</td></tr>'
        )


def _functions_around(source: list[str], lines: set[int]) -> list[range]:
    try:
        nodes = list(ast.walk(ast.parse("".join(source))))
    except SyntaxError:  # the file has been edited since
        return []
    functions = (node for node in nodes if isinstance(node, ast.FunctionDef))
    spans = [range(node.lineno, (node.end_lineno or node.lineno) + 1) for node in functions]
    return [min(around, key=len) for line in lines if (around := [s for s in spans if line in s])]
