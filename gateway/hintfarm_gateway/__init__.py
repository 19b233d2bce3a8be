"""Serves a farm's gRPC API: authenticates, validates, looks up, enqueues, waits and streams."""
