"""The public functions, their signatures and dispatch."""
