"""Moves ordinary loops to a device.

`queries` answers what the program asks of its machine, and `discovery` finds parallel loops.
`grids` makes kernels of their `nests`, with `block_sums` for shared totals. `residence` says which
arrays lie on the device, and `serial` moves the code that touches them.
"""

from retrograd.schedule.offload.block_sums import sum_within_blocks
from retrograd.schedule.offload.discovery import thread_independent_loops, thread_outer_loops
from retrograd.schedule.offload.grids import form_grids
from retrograd.schedule.offload.queries import answer_for_device
from retrograd.schedule.offload.serial import offload_serial_code

__all__ = [
    "answer_for_device",
    "form_grids",
    "offload_serial_code",
    "sum_within_blocks",
    "thread_independent_loops",
    "thread_outer_loops",
]
