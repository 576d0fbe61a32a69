"""Random programs, the oracles that judge them, and the runner behind `make fuzz`."""
