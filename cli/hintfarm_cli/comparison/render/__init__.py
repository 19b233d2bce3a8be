"""Renders a Comparison. `view` and `arm_view` build its tables, and one module writes each output format."""
