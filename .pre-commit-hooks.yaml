# The hook runs the rockskip of the project's own environment: one that pre-commit built for it
# would download torch.
- id: rockskip-check
  name: rockskip check
  description: Find invalid, duplicate, contradictory, expired and suspiciously broad skip rules.
  entry: rockskip check
  language: system
  files: (^|/)[^/]*rockskip[^/]*\.toml$
  # In one process, so that duplicates between tables are found.
  require_serial: true
