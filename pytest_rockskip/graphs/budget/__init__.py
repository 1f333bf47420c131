"""The measures of a budget that tell whether less runs compiled. Nothing here imports torch."""
