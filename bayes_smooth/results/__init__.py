"""From a posterior to estimates, bands, tables and words."""
