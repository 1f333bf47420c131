"""Platform-aware skip tables and torch.compile graph snapshots for pytest."""
