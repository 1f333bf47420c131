"""Graph snapshots: capture, normalise, store, explain."""
