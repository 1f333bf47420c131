"""Compares what `torch.compile` computes with eager mode: for `check`, `capture` and whole test suites."""
