"""Sphinx's settings, for `make docs`."""

project = "vfa-jax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"
