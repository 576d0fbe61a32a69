"""Reverse mode, in the order that `driver` runs it.

`long_sums` prepares those of float32, `primal` adds shadows, `renewals` finds those that need no
tape, and `adjoints` drafts the backward sweep, with `steepness` to say where it may meet
infinities. `planner` decides by a `mincut` what to keep, what to recompute, and where to use
`snapshots`, a `replay` or `checkpoints`. `tapes` gives kept values a place, as `frames` does for a
callee and `pools` for a recursion, and `metering` counts the bytes. `emit_forward` and
`emit_backward` write the sweeps, `last_loop` spares one run, and `tape_notes` reports.
"""
