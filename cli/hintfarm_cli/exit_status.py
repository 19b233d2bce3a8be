"""Names the exit statuses other than 0."""

FAILED, USAGE_ERROR, UNREACHABLE = 1, 2, 3
