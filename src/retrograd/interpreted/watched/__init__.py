"""Finds out for `diagnosis` what happens in an interpreted call, by making it again.

`reruns` makes those calls, on copies. `probes` reports each operation of the user's code, with its
operands: to `nan_checks` for `check_nans=True`, and to `losses` for cautions. `visits` reports each
node of a sweep, and `timing` makes a profile. `inspection` is what `explain` asks.
"""
