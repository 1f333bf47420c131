"""Reading other tools' skip lists, one module a format, and turning them into a table."""
