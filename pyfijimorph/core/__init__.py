"""Shared foundations: the image type, array helpers, errors, worker processes and logging."""
