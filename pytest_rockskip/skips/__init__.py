"""Skip tables: reading them, matching tests against them, and judging failures by their rules."""
