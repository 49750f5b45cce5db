"""The versions of the stored format."""

from collections.abc import Mapping
from typing import Any

from vfa_jax.errors import ConfigError

FORMAT_VERSION = 1


def check_format(attributes: Mapping[str, Any]) -> None:
    """Refuses what this version cannot read."""
    version = attributes.get("format_version")
    if version is None:
        raise ConfigError("was not written by vfa-jax")
    if version != FORMAT_VERSION:
        raise ConfigError(f"has format {version}, which needs a newer vfa-jax")
