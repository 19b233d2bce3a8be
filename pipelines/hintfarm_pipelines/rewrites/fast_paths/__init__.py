"""Fast paths: generated code that takes the place of a dispatch's tensor operations."""
