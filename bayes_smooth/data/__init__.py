"""The rows that a model is fitted to, in memory or in partitions, and the schema by which new rows are read."""
