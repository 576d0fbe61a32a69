"""Says why a derivative is NaN, zero or slow. Each tier gathers the facts, and these word them.

`source` reads the user's text, and `names` spells the parts of arguments. `nans` tells where a NaN
began, `cautions` where a derivative was lost, and `profile` where the time went.

For compiled code the facts come from instrumented copies. With `tags` beside every float, `tracing`
follows NaNs and `losses` follows the arguments, asking `staircases` what a rounded value goes on to
do. `line_table` says which line each instruction is of, for `sampling` and for `perf`, and `ledger`
gives each line its share of the tapes.
"""
