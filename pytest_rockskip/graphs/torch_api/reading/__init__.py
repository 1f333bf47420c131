"""Reads live graphs, sources and objects of torch's into values."""
