"""The `rockskip` command, one module a subcommand."""
