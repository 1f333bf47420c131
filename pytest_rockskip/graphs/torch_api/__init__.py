"""The only layer that knows torch's private names. It turns them into the events of `events.py`."""
