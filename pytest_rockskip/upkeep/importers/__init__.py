"""Reading other tools' skip lists. `importing` turns them into a table."""
