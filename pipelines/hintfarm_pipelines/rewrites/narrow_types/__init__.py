"""Make every type keep its meaning on a Vulkan target, by computing those that it lacks in 32-bit words."""
