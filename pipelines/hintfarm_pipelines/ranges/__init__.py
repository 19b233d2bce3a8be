"""The `ranges` pipeline: one integer analysis for both backends, and the rewrites that it proves."""
