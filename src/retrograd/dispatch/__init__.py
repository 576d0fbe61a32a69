"""A call from Python, from its arguments to its result.

`dispatcher` finds the code for a `call`, among the `recent`, after `binding` and `write_checks`.
`transfers` takes arrays to a device, and `results` brings values back. `fast_path` skips all that
for calls like an earlier one, after `unpacking` their keywords and containers.

For derivatives, `eager`, `forward`, `reverse` and `values` implement `transforms/protocols.py`,
with `shadows`, `lanes` and a `budget`. A sparse derivative has its `colouring`, and `patterns`
finds where its entries are. `diagnosed` runs instrumented copies of the code, for `check_nans` and
`explain`.
"""
