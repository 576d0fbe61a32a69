"""Questions about IR. Nothing here changes a program.

Structure: `nesting`, `dominators`, `flow`, and the parts of a kernel in `blocks`. Memory:
`aliases`, `strides`, `dependence` between accesses, and `overwrites` of what a reverse sweep reads.
Values: `integers` for the prover, `emitted_bounds`, `reductions` and `activity`. `stack_depth`
sizes stacks on a graph.
`op_costs` guesses how long ops take.
"""
