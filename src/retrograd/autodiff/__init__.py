"""Derivatives of IR, as IR.

`special` mends special points first, asking `origins` where values come from. After `preparation`,
 `shadows` gives active memory its derivatives. `forward` extends that to
scalars, and `reverse` runs it backwards; both use `chain_rule`. At an opaque call, `choose_rules`
finds the rule and `call_rules` calls it. `nested` expands the derivatives that compiled code asks
for, packing `lanes`. `muting` silences code that runs again.
"""
