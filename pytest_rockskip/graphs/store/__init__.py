"""Everything between a `Snapshot` value and the disk."""
