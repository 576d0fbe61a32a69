"""The rules of the interpreted tier, for native code and for what is quicker said than entered.

Most rules state a function in terms of others, and so need no derivative of their own. `python` has
the builtins, `mathematics` the standard library's numerics, and `custom` the user's own rules.
`numpy`, `scipy` and `pandas` have those libraries.

All of them share the helpers in `results`. A solver takes its derivative from its `equations`, and
runs the user's functions as `callbacks`.
"""
