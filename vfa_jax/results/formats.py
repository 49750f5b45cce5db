"""The versions of the stored format. `migration` brings earlier ones up to date."""

from collections.abc import Mapping
from typing import Any

from vfa_jax.schema.errors import ConfigError

FORMAT_VERSION = 2


def check_format(attributes: Mapping[str, Any]) -> None:
    """Refuses what this version cannot read."""
    version = attributes.get("format_version")
    if not str(version).isdecimal() or not {"config", "dimensions"} <= attributes.keys():
        raise ConfigError("was not written by vfa-jax, or has lost its attributes")
    if not 1 <= int(str(version)) <= FORMAT_VERSION:
        raise ConfigError(f"has format {version}, which needs a newer vfa-jax")
