"""A call from Python, from its arguments to its result.

`dispatcher` finds the code for a `call`, among the `recent`, after `binding` and `write_checks`.
`transfers` takes arrays to a device, and `results` brings values back. The `fast_path` skips all
that for calls like an earlier one.

`derivatives` differentiates a call, with `shadows` and within a `budget`. `diagnosed` runs
instrumented copies of the code, for `check_nans` and `explain`.
"""
