"""The kernel-speed benchmark. docs/fast-paths.md has its method and figures."""
