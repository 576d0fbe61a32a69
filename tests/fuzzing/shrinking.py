"""Cuts a failing sample down, for as long as it fails in the same way."""

import ast
import time
from dataclasses import replace


def _plainer_settings(sample):
    for name in sample.options:
        yield replace(sample, options={k: v for k, v in sample.options.items() if k != name})
    for name in sample.thresholds:
        yield replace(sample, thresholds=tuple(k for k in sample.thresholds if k != name))
    plain = {"check": "jit", "threads": 1, "inline": True}
    yield from (replace(sample, **{k: v}) for k, v in plain.items() if getattr(sample, k) != v)
    if len(sample.wrt) > 1:
        yield from (replace(sample, wrt=(k,)) for k in sample.wrt)


def _fewer_lines(sample):
    """Without a statement and its body, or with the body in its place."""
    lines = sample.source.splitlines()
    for start, line in enumerate(lines):
        margin, end = len(line) - len(line.lstrip()), start + 1
        while end < len(lines) and lines[end].startswith(" " * (margin + 1)):
            end += 1
        body = [each[4:] for each in lines[start + 1 : end]]
        if line and "# keep" not in line:
            for kept in ([], body) if body else ([],):
                yield replace(sample, source="\n".join([*lines[:start], *kept, *lines[end:], ""]))


def _smaller_expressions(sample):
    """With an expression replaced by one of its parts. The arguments are left alone."""
    try:
        functions = [each for each in ast.parse(sample.source).body if hasattr(each, "args")]
    except (SyntaxError, ValueError):  # it is IR
        return
    lines = sample.source.splitlines()
    nodes = (node for each in functions if "arguments" not in each.name for node in ast.walk(each))
    for node in sorted(_expressions(nodes), key=lambda node: (node.lineno, node.col_offset)):
        row, line = node.lineno - 1, lines[node.lineno - 1]
        parts = list(ast.iter_child_nodes(node))
        if isinstance(node, ast.Call):
            parts = [*node.args, getattr(node.func, "value", None)]
        texts = [_text(part, line) for part in _expressions(parts)]
        if isinstance(node, ast.Tuple | ast.List) and len(texts) > 2:
            rests = (", ".join(texts[:k] + texts[k + 1 :]) for k in range(len(texts)))
            texts += [f"[{rest}]" if isinstance(node, ast.List) else rest for rest in rests]
        for text in texts if "# keep" not in line else ():
            shorter = line[: node.col_offset] + text + line[node.end_col_offset :]
            if len(shorter) < len(line):
                changed = [*lines[:row], shorter, *lines[row + 1 :], ""]
                yield replace(sample, source="\n".join(changed))


def _text(node, line):
    text = line[node.col_offset : node.end_col_offset]
    return f"({text})" if isinstance(node, ast.BinOp | ast.IfExp | ast.Compare) else text


def _expressions(nodes):
    return [node for node in nodes if isinstance(node, ast.expr)]


def shrink(sample, still_fails, seconds):
    deadline = time.monotonic() + seconds
    for simplify in (_plainer_settings, _fewer_lines, _smaller_expressions, _fewer_lines):
        candidates, position = list(simplify(sample)), 0
        while position < len(candidates) and time.monotonic() < deadline:
            if still_fails(candidates[position]):
                sample = candidates[position]
                candidates = list(simplify(sample))
            else:
                position += 1
    return sample
