"""Finding faults in skip tables without running a test."""
