"""Stands for a library that remembers which types it has met."""

MEMO = {}


def is_known(value):
    if type(value).__name__ not in MEMO:
        MEMO[type(value).__name__] = True
    return True


def halved(x):
    return x / 2
