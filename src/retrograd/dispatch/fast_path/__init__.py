"""Lets a call that is like an earlier one skip the dispatcher.

`shortcuts` tests its arguments, after `unpacking` their keywords and containers, and runs its
`stages`.
"""
