"""The passes of each stage, in order. `pipeline` says when each stage runs."""

from collections.abc import Callable

from retrograd.ir.nodes import Program
from retrograd.optimize.accumulations import recognise_accumulations
from retrograd.optimize.bounds import guess_checks_pass, hoist_checks, remove_proved_checks
from retrograd.optimize.control import simplify_control
from retrograd.optimize.dead_code import remove_dead_code
from retrograd.optimize.forwarding import forward_loads
from retrograd.optimize.fusion import assume_equal_shapes, fuse_nests, recompute_broadcasts
from retrograd.optimize.inlining import inline_calls, inline_for_kernels
from retrograd.optimize.invariants import hoist_element_loads, hoist_field_loads, sink_accumulations
from retrograd.optimize.lower_ad_ops import lower_to_primitives
from retrograd.optimize.promotion import promote_to_registers
from retrograd.optimize.rounding import settle_rounding
from retrograd.optimize.rows import store_items_as_rows
from retrograd.optimize.scalar_replacement import replace_with_scalars
from retrograd.optimize.skip_zero_adjoints import skip_zero_loops
from retrograd.optimize.speculation import guess_equal_shapes, guess_slices_fit
from retrograd.races.kernel_limits import check_kernels
from retrograd.schedule.blocks import place_kernel_memory, spread_kernels, synchronise_kernels
from retrograd.schedule.offload import (
    answer_for_device,
    form_grids,
    keep_totals_on_device,
    lower_repeatable_sums,
    offload_serial_code,
    split_searches,
    spread_crowded_atomics,
    sum_within_blocks,
    thread_independent_loops,
)
from retrograd.schedule.simd.boundaries import split_boundaries
from retrograd.schedule.simd.gather import gather_stencils
from retrograd.schedule.simd.independence import mark_independent
from retrograd.schedule.simd.interchange import interchange_loops
from retrograd.schedule.simd.lockstep import may_run_in_lockstep
from retrograd.schedule.threads import lower_parallel
from retrograd.schedule.threads.snapshots import thread_copies

Pass = Callable[[Program], Program]

TIDY: list[Pass] = [inline_calls, simplify_control, promote_to_registers, remove_dead_code]

BEFORE_RACE_CHECK: list[Pass] = [
    *TIDY,
    simplify_control,
    replace_with_scalars,
    hoist_field_loads,
    promote_to_registers,
    store_items_as_rows,
    recognise_accumulations,
    remove_dead_code,
    forward_loads,
    remove_dead_code,
    check_kernels,
]
GUESSING: list[Pass] = [guess_slices_fit, guess_equal_shapes, remove_dead_code]
PROVING: list[Pass] = [remove_proved_checks, simplify_control]
# A device does better with a grid for each statement.
FUSING: list[Pass] = [assume_equal_shapes, recompute_broadcasts, fuse_nests]
AFTER_FUSING: list[Pass] = [remove_dead_code, promote_to_registers]
BEFORE_DERIVATIVES: list[Pass] = [
    forward_loads,
    hoist_element_loads,
    remove_dead_code,
    settle_rounding,
]
AFTER_A_DERIVATIVE: list[Pass] = [
    *TIDY,
    simplify_control,
    forward_loads,
    remove_dead_code,
    remove_proved_checks,
    settle_rounding,
]
LOWERING: list[Pass] = [skip_zero_loops, lower_to_primitives]
# Small arrays that had to be in memory to pass through a derivative op no longer do.
AFTER_EXPANSION: list[Pass] = [*TIDY, simplify_control, replace_with_scalars, *AFTER_A_DERIVATIVE]
# A checkpoint holds the entry's variables and arrays, so calls and records must go. Each round
# opens one level of records within records.
FOR_CHECKPOINTS: list[Pass] = [
    inline_for_kernels,
    *[promote_to_registers, simplify_control, remove_dead_code, replace_with_scalars] * 3,
    promote_to_registers,
    remove_dead_code,
]


def launch_threads(program: Program) -> Program:
    return lower_parallel(program, may_run_in_lockstep)


SCHEDULING: list[Pass] = [
    thread_copies,
    launch_threads,
    split_boundaries,
    hoist_checks,
    interchange_loops,
    gather_stencils,
    sink_accumulations,
    remove_dead_code,
    mark_independent,
]
GUESSED_SCHEDULING = [guess_checks_pass if each is hoist_checks else each for each in SCHEDULING]
# No pass that moves or drops an access may follow the barriers.
DEVICE_SCHEDULING: list[Pass] = [
    answer_for_device,
    remove_dead_code,
    inline_for_kernels,
    simplify_control,
    hoist_field_loads,
    promote_to_registers,
    remove_dead_code,
    lower_repeatable_sums,
    split_searches,
    keep_totals_on_device,
    spread_kernels,
    place_kernel_memory,
    synchronise_kernels,
    thread_independent_loops,
    form_grids,
    spread_crowded_atomics,
    sum_within_blocks,
    offload_serial_code,
]
