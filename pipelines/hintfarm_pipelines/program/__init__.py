"""Does everything around the kernels: loads a source, runs the front end, splits it and links it again."""
