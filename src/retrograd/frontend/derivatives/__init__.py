"""Transforms and custom rules inside compiled code. Importing this registers them.

`public` takes the calls. `staged`, `linear_maps` and `values` implement `transforms/protocols.py`
by emitting IR, on the functions that `outlining` makes, with the names from `parameters`.
`custom_rules` translates the user's rules.
"""

from retrograd.frontend.derivatives import public
from retrograd.frontend.derivatives.custom_rules import check_rules

__all__ = ["check_rules", "public"]
