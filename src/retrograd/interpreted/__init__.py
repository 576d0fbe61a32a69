"""The interpreted tier: CPython runs the function, and differentiated values record their history.

A differentiated value is one of the two classes of `graph`. It computes by operators, and refuses
to become a plain float or array, so code that the tier does not see is right or loud. `runs` has
the derivative in progress and its refusals. `places` and `memory` give arrays their views and
stores, with `records` and `subclasses` for the rarer sorts. `sweeps` walks a graph backwards, and
`elementwise` reads the compiler's table of partials.
`kinks` and `iterations` look after the special points.

`rewriting` sends each call and store through `hooks`, and `operators` through `formulas`; a
function that is `sourceless` gets hooked globals instead. `calls` decides what a call does: take
one of the `rules` in the `registry`, by way of its `binding`; go on by `entering` the source; just
run; or refuse. It asks `reach` whether a differentiated value is involved. `protocols` gives the
two classes their methods, `specials` enters those of other objects, and `readback` watches what is
shown.

`compiled` makes one node of a compiled call, and `hot` chooses the calls and `loops` that are worth
it. `outlines` makes functions of their statements, less any `asides`, and `surveys` tries each one.
`boundary` takes arguments in and results out, and `call` is what the transforms see.
`watched` makes a call again, to diagnose it.
"""
