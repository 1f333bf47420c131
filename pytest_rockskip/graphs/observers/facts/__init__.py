"""What a call depends on and does beyond its graphs, one kind of fact to a module."""
