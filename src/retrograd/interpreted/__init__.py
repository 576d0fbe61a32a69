"""The interpreted tier: CPython runs the function, and differentiated values record their history.

A differentiated value is one of the two classes of `graph`. It computes by operators, and refuses
to become a plain float or array, so code that the tier does not see is right or loud. `runs` has
the derivative in progress and its refusals. `sweeps` walks a graph backwards, and `elementwise`
reads the compiler's table of partials. `kinks`, `polar` and `iterations` look after the special
points.

An array is a window on a buffer, in the terms of `places`. `loads` and `stores` index it,
`conversions` makes one from a nest of values, and `adoption` from plain memory that is stored in.
`records`, `subclasses` and `complex_parts` have the rarer sorts of array.

`rewriting` sends each call and store through `hooks`. It takes arithmetic `expressions` apart, for
`formulas` to run by `operators`. A function that is `sourceless` gets hooked globals instead.
`calls` decides what a call does: take one of the `rules` in the `registry`, by way of its
`binding`; go on by `entering` the source; just run; or refuse. It asks `reach` whether a
differentiated value is involved. `protocols` gives the two classes their methods, `specials` enters
those of other objects, and `readback` watches what is shown.

`hot` chooses the calls and `loops` that are worth compiling. `outlines` makes a function of a
loop's statements, less any `asides`, and `surveys` tries each statement for `explain`. A `compiled`
call runs on `copies`, and becomes one of the `compiled_nodes` of the graph.

`boundary` takes arguments in and results out, and `call` is what the transforms see. `watched`
makes a call again, to diagnose it.
"""
