"""Rows beyond memory: a Dask frame, of which a fit sees only sums and a sample."""
