"""Errors, the array namespace and linear algebra."""
