"""The review page and the job summary."""
