"""Smoothing with honest uncertainty."""
