"""A whole farm on one machine: the private farm that a caller starts for itself, and `hintfarm serve`."""
