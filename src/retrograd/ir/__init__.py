"""The intermediate representation: typed SSA with nested regions."""
