"""What we use of JAX's private names is there, and is all in one module."""

import re
from pathlib import Path

import pytest

from vfa_jax.compiler import private


@pytest.mark.parametrize("name", private.NAMES)
def test_jax_still_has_it(name):
    assert getattr(private, name) is not None


def test_no_other_module_imports_one():
    files = Path(private.__file__).parents[1].rglob("*.py")
    assert [x.name for x in files if re.search(r"jax\._src", x.read_text())] == ["private.py"]
