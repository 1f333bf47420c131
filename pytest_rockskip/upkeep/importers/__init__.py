"""Turning other tools' skip lists into a table. `conversion` lists the formats."""
