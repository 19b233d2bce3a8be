"""Works round faults in IREE's lowering."""
