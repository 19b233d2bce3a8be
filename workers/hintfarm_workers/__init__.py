"""Runs each step of a job as a Celery task, in a confined child process."""
