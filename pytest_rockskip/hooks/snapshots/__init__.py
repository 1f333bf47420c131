"""Comparing, recording and pruning graph snapshots in a pytest run."""
