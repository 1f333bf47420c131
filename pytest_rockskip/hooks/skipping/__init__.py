"""Applying skip rules in a pytest run."""
