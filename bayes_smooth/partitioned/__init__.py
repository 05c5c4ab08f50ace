"""Data beyond memory: a Dask frame stands behind the spline engine, which sees only sums over its partitions."""
