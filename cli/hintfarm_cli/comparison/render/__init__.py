"""A Comparison for people: `view` decides what is said, and each other module says it in one format."""
