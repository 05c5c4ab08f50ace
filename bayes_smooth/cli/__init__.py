"""The `bayes-smooth` command."""
