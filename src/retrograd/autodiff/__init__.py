"""Derivatives of IR, as IR."""
