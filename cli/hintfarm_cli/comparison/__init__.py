"""What `compare` and `advise` work out on the caller's side, and how they print it."""
