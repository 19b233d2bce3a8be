"""The gRPC front of a farm: authenticate, validate, look up, enqueue, wait, stream."""
