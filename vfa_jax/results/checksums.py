"""Checksums of what results hold, which stay true however xarray saves them again."""

import json
import zlib

import numpy as np
import xarray as xr

from vfa_jax.results import contents
from vfa_jax.schema.errors import ConfigError

_BLOCK = 2**17  # numbers at a time, which stay in the processor's cache
_ATTRIBUTES = ("config", "varying_defaults", "dimensions", contents.CONTENTS)


def checksums(results: xr.Dataset) -> str:
    """JSON with the type, shape and checksum of each variable that is no annotation."""
    variables = {
        name: ((x := results[name].values).dtype.str, x.shape, _checksum(x))
        for name in contents.own_names(results)
    }
    attributes = {name: _of_text(results.attrs.get(name)) for name in _ATTRIBUTES}
    return json.dumps({"variables": variables, "attributes": attributes})


def verify(results: xr.Dataset, written: str) -> None:
    """Refuses results that differ from what was written. A selection's values have no checksum."""
    sums = json.loads(written)
    changed = [k for k, x in sums["attributes"].items() if _of_text(results.attrs.get(k)) != x]
    for name, (dtype, shape, checksum) in sums["variables"].items():
        if name in results.variables and list((values := results[name].values).shape) == shape:
            with np.errstate(all="ignore"):
                changed += [name] * (_checksum(values.astype(dtype, copy=False)) != checksum)
    if changed:
        raise ConfigError(
            f"is damaged, or was edited or reordered: the checksum of {', '.join(changed)} is "
            "wrong. Keep changed values under names of your own"
        )


def _checksum(values: np.ndarray) -> int:
    if values.dtype.kind in "OU":
        return _of_text(values.tolist())
    flat, checksum = np.ascontiguousarray(values).reshape(-1), 0
    for start in range(0, flat.size, _BLOCK):
        block = flat[start : start + _BLOCK]
        if block.dtype.kind == "f" and (gaps := np.isnan(block)).any():
            block = np.where(gaps, np.nan, block)  # NaN has many patterns of bits
        checksum = zlib.crc32(block.data, checksum)
    return checksum


def _of_text(text: object) -> int:
    return zlib.crc32(json.dumps(text, default=str).encode())
