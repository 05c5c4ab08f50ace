"""One file for each thing that the default looks for, and that `check()` reports."""
