"""One module for each of GradBench's evals."""
