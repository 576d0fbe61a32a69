"""A program's way from IR to loaded machine code."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import llvmlite.binding as llvm

from retrograd.backends.cpu.entry import entry_symbol, write_entry
from retrograd.backends.cpu.moved_loads import may_have_moved_a_load
from retrograd.backends.cpu.objects import Function, ObjectCode
from retrograd.backends.cpu.shards import Effort, Shard, shards_of, side_by_side
from retrograd.backends.llvm.elementary import inline_fixups
from retrograd.backends.llvm.function import Writer, write_function
from retrograd.backends.llvm.loops import MASKED_TAIL, vectorised_loops
from retrograd.backends.llvm.splitting import plan_outlining, split_huge_regions
from retrograd.backends.llvm.unit import Unit
from retrograd.ir import ops
from retrograd.ir.nodes import Op, Program, Region
from retrograd.runtime import loader
from retrograd.runtime.threads import get_num_threads

DEEPEST_LOOPS_OPTIMISED = 12  # the time of LLVM's usual passes doubles every few levels


class Executable:
    """A compiled program. Its code stays loaded as long as any of its functions lives."""

    self_contained = True  # whether its code would also run in another process

    hasty = False  # most tests are of meaning, and need no fast code
    most_shards = 16  # each repeats the module's metadata

    writer = Writer

    def __init__(
        self,
        program: Program,
        strict_float: bool,
        parts: Sequence[ObjectCode] = (),
        linked_as: str = "",
    ) -> None:
        """Compile, and link to `parts`.

        If it is itself `linked_as` a part, it has only its `code`.
        """
        self.parts, self._linked_as = parts, linked_as
        self.timings: dict[str, float] = {}
        with self._timing("emit LLVM"):
            unit = self._write_functions(program, strict_float)
            for name in () if linked_as else unit.exports:
                write_entry(unit, name)
            threads = get_num_threads()
            most = 0 if self.hasty else min(threads + (threads > 1), self.most_shards)
            self._shards = shards_of(self._text_of(unit), most)
        self._loops, self._twins = unit.loops.numbered, unit.module.twins
        self._light = (
            self.hasty
            or max(map(_loop_depth, program.functions.values())) > DEEPEST_LOOPS_OPTIMISED
        )
        with loader.LOCK, _ordered_reductions(), self._timing("generate code"):
            images, spent = zip(*side_by_side(self._generate, self._shards, threads), strict=True)
        seconds, share = self.timings["generate code"], sum(spent) / len(spent)
        self.timings |= {"optimise LLVM": seconds * share, "generate code": seconds * (1 - share)}
        symbols = {name: entry_symbol(unit, name) for name in unit.exports}
        self.code = ObjectCode(images, {"": linked_as} if linked_as else symbols, unit.reports)
        with self._timing("load"):
            self.functions = {} if linked_as else self.code.load(parts)

    def _generate(self, shard: Shard) -> tuple[bytes, float]:
        """An object image, and the optimiser's share of the time."""
        start = time.perf_counter()
        module = _optimised(shard, self._light)
        optimised = time.perf_counter()
        image = loader.emit_object(module, 0 if self.hasty or shard.effort is Effort.NONE else 2)
        return image, (optimised - start) / (time.perf_counter() - start)

    def _write_functions(self, program: Program, strict_float: bool) -> Unit:
        unit = Unit(split_huge_regions(program), strict_float, self._linked_as)
        unit.outlining = plan_outlining(unit.program, is_callee=bool(self._linked_as))
        for name in unit.symbols:
            write_function(unit, name, self.writer)
        return unit

    def _text_of(self, unit: Unit) -> str:
        return str(unit.module)

    @contextmanager
    def _timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.timings[stage] = time.perf_counter() - start

    def function(self, name: str) -> Function:
        """An export, or the entry if there are none. Its array arguments are not checked."""
        return self.functions[name]

    @cached_property
    def llvm(self) -> str:
        """The optimised text. It is made again on demand, since few callers want it kept."""
        return "\n".join(self._optimised_texts)

    @cached_property
    def _optimised_texts(self) -> list[str]:
        with loader.LOCK, _ordered_reductions():
            return side_by_side(
                lambda shard: str(_optimised(shard, self._light)), self._shards, get_num_threads()
            )

    @cached_property
    def ptx(self) -> str:
        return ""

    @cached_property
    def vectorised(self) -> set[Op]:
        numbers = set[int]().union(*map(vectorised_loops, self._optimised_texts))
        numbers.update([twin for number, twin in self._twins if number in numbers])
        by_llvm = {self._loops[number] for number in numbers}
        return by_llvm | set(filter(_is_in_lockstep, self._loops))


def compile_program(
    program: Program,
    strict_float: bool = False,
    parts: Sequence[ObjectCode] = (),
    linked_as: str = "",
) -> Executable:
    """Compile for this CPU.

    With `strict_float`, every elementary function is the one that `math` calls.
    """
    return Executable(program, strict_float, parts, linked_as)


class Whole(Executable):
    """An executable and the parts that it links to, as one for a report."""

    def __init__(self, main: Executable, others: Sequence[Executable]) -> None:
        self.functions, self.code, self.parts = main.functions, main.code, main.parts
        self.timings, self._all = main.timings, (main, *others)

    @cached_property
    def llvm(self) -> str:
        return "\n".join(each.llvm for each in self._all)

    @cached_property
    def vectorised(self) -> set[Op]:
        return {loop for each in self._all for loop in each.vectorised}


def _is_in_lockstep(loop: Op) -> bool:
    return loop.code is ops.FOR and ops.IN_LOCKSTEP in loop.attr.reason


def _loop_depth(region: Region) -> int:
    depths = (
        (op.code in ops.LOOPS) + _loop_depth(each) for op in region.ops for each in op.regions
    )
    return max(depths, default=0)


def _optimised(shard: Shard, light: bool) -> Any:
    """Where LLVM may have moved a load past a store, it tries again with fewer masks."""
    context = llvm.create_context()
    for retreat in range(4):  # as written; with no masked tails; with scalar loops; unoptimised
        text = shard.text.replace(MASKED_TAIL, "retrograd.unused") if retreat else shard.text
        module = loader.parse(text, context)
        if shard.effort is not Effort.FULL or retreat == 3:
            loader.inline_marked(module)
        if shard.effort is Effort.NONE or retreat == 3:
            break
        _run_optimiser(module, light or shard.effort is Effort.LIGHT, vectorises=retreat < 2)
        is_masked = any(each.name.startswith("llvm.masked.load.") for each in module.functions)
        if not (is_masked and may_have_moved_a_load(str(module))):
            break
    inline_fixups(module, context)
    return module


def _run_optimiser(module: Any, light: bool, vectorises: bool) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = vectorises
    options.slp_vectorization = options.loop_unrolling = True
    options.loop_interleaving = False  # except where a loop's metadata asks for it
    builder = llvm.create_pass_builder(loader.target_machine(2), options)
    loader.run_passes(module, builder, _light_passes() if light else None)


def _light_passes() -> Any:
    """Enough for good scalar code, since the IR has had its invariants hoisted and merged."""
    passes = llvm.create_new_module_pass_manager()
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    return passes


@contextmanager
def _ordered_reductions() -> Iterator[None]:
    """Lets a loop be vectorised around a sum that must keep its order, as it already is on Arm.

    The option is global, so it is put back for the sake of other users of llvmlite.
    """
    llvm.set_option("retrograd", "-force-ordered-reductions=true")
    try:
        yield
    finally:
        usual = "true" if loader.architecture() == "aarch64" else "false"
        llvm.set_option("retrograd", f"-force-ordered-reductions={usual}")
