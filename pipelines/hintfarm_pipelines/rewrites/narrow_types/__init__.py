"""8- and 16-bit types on the Vulkan targets that lack them, where IREE imitates them with 32 bits."""
