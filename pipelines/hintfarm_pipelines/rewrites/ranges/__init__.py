"""Rewrites that the range analysis proves. Only the `ranges` pipeline runs them."""
