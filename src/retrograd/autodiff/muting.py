"""Keeps code that runs again from being seen twice. See Note [Exactly once]."""

from collections.abc import Iterator
from contextlib import contextmanager

from retrograd.analysis.flow import happening_once
from retrograd.ir import ops
from retrograd.ir.builder import Builder
from retrograd.ir.nodes import Program


@contextmanager
def muted(b: Builder, program: Program, function: str) -> Iterator[None]:
    """Mute what is emitted within, if the function that it repeats has anything to mute."""
    is_needed = bool(happening_once(program, program.functions[function]))
    if is_needed:
        b.emit_all(ops.PERFORM, attr=ops.MUTE)
    yield
    if is_needed:
        b.emit_all(ops.PERFORM, attr=ops.UNMUTE)
