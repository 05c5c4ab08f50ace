"""`fit()`, `smooth()` and the `Fit` that they return."""
