"""The machine that tests run on: the frozen value, detecting it, and GPU names."""
