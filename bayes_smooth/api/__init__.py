"""The calls that users make, and the `Fit` that they return."""
