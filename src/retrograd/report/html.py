"""Annotated source as HTML, which is how notebooks show a report."""

import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from html import escape

from retrograd.diagnosis.profile import LineProfile
from retrograd.diagnosis.source import function_around, is_own
from retrograd.language.position import Position
from retrograd.report.units import in_bytes, in_seconds

Remark = tuple[Position, str, str]  # a line, a label and a text

# Translucent, so that they suit light and dark themes.
_COLOURS = {"loop": "#3b82f640", "tape": "#f59e0b50", "atomic": "#ef444450", "caution": "#d946ef70"}
_SHADE, _DARKEST = "249,115,22", 0.6
_CELL = "text-align:left;vertical-align:top;padding:0 .6em;border:none;"
_FIGURE = f"{_CELL}text-align:right;white-space:nowrap;"
_HEADINGS = "forward", "reverse", "tape"


def html_listing(
    title: str,
    lines: Iterable[Position],
    remarks: Sequence[Remark],
    profile: Sequence[LineProfile],
    footer: str,
) -> str:
    """The user's functions that hold these lines, each line shaded by its time."""
    beside: dict[Position, list[str]] = defaultdict(list)
    for at, label, text in remarks:
        style = f"background:{_COLOURS.get(label, '#88888840')};border-radius:.3em;padding:0 .4em"
        remark = f'<span style="{style}">{escape(label)}</span> {escape(text)}'
        beside[Position(at.file, at.line)].append(remark)
    timed = {Position(row.file, row.line): row for row in profile}
    shown: dict[str, set[int]] = defaultdict(set)
    for at in {*lines, *beside, *timed}:
        if at in beside or not is_own(at.file):
            shown[at.file].update(function_around(at)[1])
    rows = "".join(row for file in sorted(shown) for row in _rows(file, shown[file], beside, timed))
    table = f'<table style="border-collapse:collapse;table-layout:auto;margin:0">{rows}</table>'
    return f"<div><b>{escape(title)}</b>{table}<small>{escape(footer)}</small></div>"


def _rows(
    file: str,
    lines: set[int],
    beside: dict[Position, list[str]],
    timed: dict[Position, LineProfile],
) -> Iterator[str]:
    if not linecache.getlines(file):
        return
    slowest = max((row.seconds for row in timed.values()), default=0)
    headings = _figures(_HEADINGS if timed else ())
    name = f'<td colspan="2" style="{_CELL}">{escape(file)}</td>'
    yield f'<tr style="background:none;opacity:.6"><td style="{_CELL}"></td>{headings}{name}</tr>'
    for line in sorted(lines):
        at, figures, shade = Position(file, line), [""] * len(_HEADINGS) if timed else [], 0.0
        if row := timed.get(at):
            times = map(in_seconds, (row.forward_seconds, row.reverse_seconds))
            figures, shade = [*times, in_bytes(row.tape_bytes)], _DARKEST * row.seconds / slowest
        code = escape(linecache.getline(file, line).rstrip())
        yield (
            f'<tr style="background:none"><td style="{_FIGURE}opacity:.6">{line}</td>'
            f'{_figures(figures)}<td style="{_CELL}font-family:monospace;white-space:pre;'
            f'background:rgba({_SHADE},{shade:.2f})">{code}</td>'
            f'<td style="{_CELL}">{"<br>".join(dict.fromkeys(beside.get(at, ())))}</td></tr>'
        )


def _figures(texts: Sequence[str]) -> str:
    return "".join(f'<td style="{_FIGURE}">{text}</td>' for text in texts)
