"""The snapshot formats, one folder a version."""
