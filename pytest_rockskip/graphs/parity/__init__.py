"""Runs the function given to `check`: compiled, then eagerly, leaving the caller's state as it was."""
