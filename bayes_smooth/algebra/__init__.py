"""Numerical methods that know nothing of statistics: structured matrices, minima and quadrature."""
