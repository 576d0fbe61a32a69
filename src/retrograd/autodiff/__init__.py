"""Derivatives of IR, as IR.

First `special` and `spectra` mend special points, some by taking `limits`, and `iterations` warns
of those that cannot be mended. They ask `origins` where values come from, and what lies `between`
them. After `preparation`, `shadows` gives active memory its derivatives. `forward` extends that to
scalars, and `reverse` runs it backwards; both use `chain_rule`. At an opaque call, `choose_rules`
finds the rule and `call_rules` calls it. `nested` expands the derivatives that compiled code asks
for, packing `lanes`. `muting` silences code that runs again. `dependences` is forward mode for a
pattern.
"""
