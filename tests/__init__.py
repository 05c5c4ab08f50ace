"""The tests, which share their simulated data through this package."""
