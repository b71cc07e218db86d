"""Sphinx's settings. Build with: python -m sphinx -W docs docs/_build"""

import nnstat

project = "nnstat"
release = nnstat.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "py:obj"
smartquotes = False  # quotes in docstrings are Python strings

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

autodoc_default_options = {"members": True}
autodoc_typehints = "none"  # the docstrings give the types in words
napoleon_use_rtype = False

html_show_copyright = False
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}
