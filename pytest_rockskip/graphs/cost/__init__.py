"""The measures of the detail "cost", as plain functions of values. Nothing here imports torch."""
