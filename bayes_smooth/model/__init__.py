"""From a formula and data to a mixed model."""
