"""From a Python function to machine code.

`pipeline` is the whole way, through the `passes`, under the user's `options` and the compiler's
`lock`. A `specialisation` holds a checked program, and its `variants` the code, which may come from
`storage`. So may its `parts`, the large functions. A long compilation shows its `progress`.
"""
