"""Skip tables: reading them, matching tests against them, and applying them in pytest."""
