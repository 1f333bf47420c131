"""Watching `torch.compile`. Only this package touches private names of torch and depyf."""
