"""Fast paths for Vulkan targets, whose IREE backend has no good configuration for a dynamic shape."""
