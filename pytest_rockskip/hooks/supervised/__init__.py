"""The pytest that `audit` and `triage` run: one in which a test may crash, hang or ruin its process."""
