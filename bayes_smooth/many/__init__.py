"""Thousands of curves at once."""
