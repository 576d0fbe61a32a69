"""Moves ordinary loops to a device.

`queries` answers what the program asks of its machine, and `discovery` finds parallel loops.
`scans` and `searches` make more of them, in `chunks`. `totals` keeps running sums off the host.
`grids` makes kernels of their `nests`. For `scatters`, `crowding` and `block_sums` make fewer
atomics collide, and `repeatable` makes their order not matter. `residence` says which arrays lie
on the device, and `serial` moves the code that touches them.
"""

from retrograd.schedule.offload.block_sums import sum_within_blocks
from retrograd.schedule.offload.crowding import spread_crowded_atomics
from retrograd.schedule.offload.discovery import thread_independent_loops, thread_outer_loops
from retrograd.schedule.offload.grids import form_grids
from retrograd.schedule.offload.queries import answer_for_device
from retrograd.schedule.offload.repeatable import (
    choose_repeatable_sums,
    lower_repeatable_sums,
    sums_through_memory,
)
from retrograd.schedule.offload.scans import split_scans
from retrograd.schedule.offload.searches import split_searches
from retrograd.schedule.offload.serial import offload_serial_code
from retrograd.schedule.offload.totals import keep_totals_on_device

__all__ = [
    "answer_for_device",
    "choose_repeatable_sums",
    "form_grids",
    "keep_totals_on_device",
    "lower_repeatable_sums",
    "offload_serial_code",
    "split_scans",
    "split_searches",
    "spread_crowded_atomics",
    "sum_within_blocks",
    "sums_through_memory",
    "thread_independent_loops",
    "thread_outer_loops",
]
