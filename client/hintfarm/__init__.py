"""The client of a hintfarm compile farm."""
