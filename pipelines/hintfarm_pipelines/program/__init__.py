"""Everything around the kernels: reading a source, the front end, splitting it up and linking it again."""
