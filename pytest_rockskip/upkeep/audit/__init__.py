"""Audits: from the results of the tests that rules cover to verdicts and edits of the tables."""
