"""From a failure to its cause: the layer, the op, and a script for the bug report."""
