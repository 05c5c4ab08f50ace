"""Sphinx's settings for the manual."""

project = "bayes-smooth"
extensions = ["myst_parser", "sphinx.ext.autodoc"]
myst_heading_anchors = 3
default_role = "literal"
autodoc_member_order = "bysource"
html_show_copyright = False
