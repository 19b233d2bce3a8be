"""Works out the ranges of a kernel's integers and the trip counts of its loops. It changes no IR."""
