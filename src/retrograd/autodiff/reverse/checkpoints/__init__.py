"""Reverses a loop within a memory budget, by running parts of it again.

`segments` restates the loop, `state` saves and restores it, and `loops` runs the `binomial`
schedule.
"""
