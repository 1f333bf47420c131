"""Keeping skip tables up: import, check, record, audit."""
