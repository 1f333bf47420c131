"""Keeping skip tables up: the work of import, export, check, status, record, triage and audit."""
