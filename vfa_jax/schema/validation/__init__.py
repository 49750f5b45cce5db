"""Checking what users type against what classes and functions accept."""

from vfa_jax.schema.validation.keys import REQUIRED, Key, keys_of, with_known_keys
from vfa_jax.schema.validation.names import describe, name_of, resolve
from vfa_jax.schema.validation.values import UNSET, alternatives, checked

__all__ = [
    "REQUIRED",
    "UNSET",
    "Key",
    "alternatives",
    "checked",
    "describe",
    "keys_of",
    "name_of",
    "resolve",
    "with_known_keys",
]
