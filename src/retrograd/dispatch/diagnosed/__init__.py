"""Runs the instrumented copies that `diagnosis` makes of a compiled call.

`tagged` gives the arguments their tags. `nan_checks` serves `check_nans=True`, and `inspection`
the cautions and the profile of `explain`.
"""
