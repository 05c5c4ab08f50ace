"""Plumbing: errors, columns, the array namespace, threads and files."""
