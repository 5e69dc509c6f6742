"""Sphinx's settings. The pages are Markdown that GitHub renders too."""

import bayesel

project, release = "bayesel", bayesel.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]

myst_fence_as_directive = ["math"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_member_order = "bysource"
autodoc_preserve_defaults = True
autodoc_typehints = "none"  # The docstrings put the types in words.
napoleon_use_ivar = True
napoleon_use_param = napoleon_use_rtype = False

html_theme = "furo"
html_show_copyright = False
