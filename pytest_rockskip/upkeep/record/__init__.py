"""Turning the failures of finished runs into rules."""
