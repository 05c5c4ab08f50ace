"""Formula text, and what it asks for before any data are seen."""
