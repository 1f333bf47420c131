"""Explaining the difference between two snapshots. Nothing here needs torch."""
