"""Rerunning what rules cover, and lifting what is fixed."""
