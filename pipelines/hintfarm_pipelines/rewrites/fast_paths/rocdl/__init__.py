"""Fast paths for AMD GPUs: tiles in workgroup memory, matrix instructions and subgroup shuffles."""
