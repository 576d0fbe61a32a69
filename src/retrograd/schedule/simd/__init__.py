"""Makes loops use the processor's vectors.

Innermost loops are prepared for LLVM's vectoriser: `boundaries` splits off the trips that wrap
around, `interchange` makes them run along memory, `gather` turns a reversed stencil's scatter
around, and `independence` marks what cannot alias. Other loops run in `lockstep`, where `costs`
say that it pays. `variation` finds what differs between their trips, `widening` writes the vector
code with the help of `lanes` and `rows`, and `reruns` find the error of the lowest trip.
"""
