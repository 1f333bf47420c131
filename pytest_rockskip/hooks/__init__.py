"""All that talks to pytest."""
