"""Tables in the files that people save, read into columns."""
