"""Random IR, for the parts of the compiler that can be judged without machine code."""
