"""The rules for pandas.

`columns` is an extension type that holds differentiated numbers, `tables` hands it to each call of
pandas, and `windows` has the rolling and the exponentially weighted statistics.
"""
