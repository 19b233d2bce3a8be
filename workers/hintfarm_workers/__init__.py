"""Takes jobs from Celery and runs each step in a confined child process."""
