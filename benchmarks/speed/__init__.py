"""hintfarm beside its baselines: interleaved, in one run, on the same cores."""
