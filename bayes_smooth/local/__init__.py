"""Local regression: local polynomials, local likelihood and backfitting."""
