"""Sphinx's settings, for `make docs`."""

from typing import Any

project = "vfa-jax"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = project
html_show_copyright = False
myst_heading_anchors = 3
default_role = "literal"
autodoc_typehints = "none"

_FOR_THE_ENGINE = {
    *("lanes", "side_by_side", "shares_trajectories", "shortcut", "shortcut_key", "setup_keys"),
    *("period", "digest", "solve", "matrix_width", "learns_at_ends", "plain", "watched"),
    *("touches_few_weights", "defers_from", "each", "put", "stepper", "constants", "described"),
}


def _is_left_out(app: Any, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    is_bare_field = str(member.__doc__).startswith("Alias for field")
    return skip or is_bare_field or name in _FOR_THE_ENGINE


def setup(app: Any) -> None:
    app.connect("autodoc-skip-member", _is_left_out)
