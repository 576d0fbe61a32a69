"""A function's syntax tree.

`definitions` finds it, `mangling` spells its private names, and `scopes` says what it binds.
"""
