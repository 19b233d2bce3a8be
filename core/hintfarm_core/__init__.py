"""Defines what callers and servers must agree on: messages, targets, hints, flags, limits and digests.

The package uses no network, compiler or terminal. Invalid input raises RequestError, with a message that is
meant for the caller.
"""
