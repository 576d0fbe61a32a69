"""What a kernel may not do. The rules are the same on every device, so kernels are portable."""

from retrograd.analysis.blocks import (
    constant_bytes,
    foreign_use,
    is_blocks,
    is_threads,
    thread_range,
)
from retrograd.analysis.integers.bridge import FunctionFacts
from retrograd.analysis.nesting import is_outside
from retrograd.analysis.reductions import reductions
from retrograd.ir import ops
from retrograd.ir.nodes import Const, Op, Program, Region
from retrograd.language.errors import CompileError

_USE_A_CONSTANT = "write a number or a global constant, and guard the work with `if`"


def check_kernels(program: Program) -> Program:
    for body in program.functions.values():
        _check_nesting(body, None)
        for loop in filter(is_blocks, body.walk()):
            _check_memory(loop, FunctionFacts(body))
    return program


def _check_nesting(region: Region, around: Op | None) -> None:
    for op in region.ops:
        is_uniform = around is not None and is_blocks(around)
        outer = [around.at] if around else []
        if is_blocks(op) and around is not None:
            raise CompileError(
                "a blocks loop cannot be inside another kernel",
                op.at,
                *outer,
                hint="use one blocks loop, and split its number with // and %",
            )
        if is_threads(op):
            if not is_uniform:
                raise CompileError(
                    "a threads loop must be inside a blocks loop, and in no other threads loop",
                    op.at,
                    *outer,
                    hint="use range for the work of one thread, and prange outside a kernel",
                )
            _check_threads(op)
        if op.code is ops.ALLOC and op.attr.space and not is_uniform:
            raise CompileError(
                f"a {op.attr.space} array must be made inside a blocks loop, "
                "and outside its threads loops",
                op.at,
                hint="move it there, or use np.zeros",
            )
        for inner in op.regions:
            _check_nesting(inner, op if is_blocks(op) or is_threads(op) else around)


def _check_threads(loop: Op) -> None:
    if not isinstance(loop.args[0], Const):
        message = "the bounds of a threads loop must be constants"
        raise CompileError(message, loop.at, hint=_USE_A_CONSTANT)
    if (count := thread_range(loop).stop) > ops.MOST_THREADS:
        raise CompileError(
            f"this block has {count} threads, and the limit is {ops.MOST_THREADS}",
            loop.at,
            hint="use more blocks, or give each thread several elements",
        )
    reduced = reductions(loop)
    for each in ops.carried(loop):
        if each.param not in reduced:
            assigned = each.next.op if not is_outside(each.next, loop) else None
            raise CompileError(
                "a variable that a thread assigns is read by another thread, or after its loop",
                loop.at,
                *([assigned.at] if assigned else []),
                hint="keep each thread's value in a private array, or combine them all "
                "with one operator (+=, *=, min or max)",
            )


def _check_memory(blocks: Op, facts: FunctionFacts) -> None:
    body, total = blocks.regions[0], 0
    for alloc in (op for op in body.walk() if op.code is ops.ALLOC and op.attr.space):
        if (size := constant_bytes(alloc)) is None:
            message = f"the shape of a {alloc.attr.space} array must be constant"
            raise CompileError(message, alloc.at, hint=_USE_A_CONSTANT)
        if alloc.attr.space == "shared" and (total := total + size) > ops.MOST_SHARED_BYTES:
            raise CompileError(
                f"this block needs {total:,} bytes of shared memory, "
                f"and the limit is {ops.MOST_SHARED_BYTES:,}",
                alloc.at,
                hint="use smaller tiles, or a narrower dtype",
            )
        if alloc.attr.space == "private" and (use := foreign_use(facts, alloc.result, body)):
            raise CompileError(
                "a private array must be indexed first by the number of the thread that uses it",
                use.at,
                alloc.at,
                hint="use a shared array for values that pass between threads",
            )
