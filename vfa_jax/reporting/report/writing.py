"""Results in, a page out."""

import os
from pathlib import Path

import xarray as xr

from vfa_jax.reporting import outputs
from vfa_jax.reporting.plot.style import FORMATS
from vfa_jax.reporting.report import page
from vfa_jax.reporting.report.contents import contents
from vfa_jax.reporting.scoring import Direction
from vfa_jax.results import store
from vfa_jax.schema.errors import ConfigError, match_name

Place = str | os.PathLike[str]


def report(
    results: xr.Dataset | Place,
    out: Place | None = None,
    *,
    metric: str | None = None,
    last: float = 1.0,
    better: Direction | None = None,
    export: Place | None = None,
    format: str = "pdf",
) -> Path:
    """Writes a sweep's findings, plots and tables as one HTML page, and returns its path.

    Args:
        results: a sweep's folder, or its Dataset or a selection of settings and seeds from that.
        out: the page; by default, `report.html` in the sweep's folder.
        metric, last, better: as in `vfa.stats.scores`.
        export: a folder that also gets each plot in `format`, and the tables as CSV and LaTeX.

    Raises:
        ConfigError: if a file would be replaced that is not as an earlier report left it.
    """
    kind = match_name(format, FORMATS, "format", "format")
    path, folder = _page_path(results, out), Path(export).expanduser() if export else None
    if folder and folder.is_file():
        raise ConfigError(f"export: {folder} is a file, not a folder")
    outputs.check_page(path)
    loaded = results if isinstance(results, xr.Dataset) else store.load(results)
    found = contents(loaded, metric, last, better)
    text = page.html(found)
    if folder:
        outputs.write_files(folder, page.files(found, kind))
    outputs.write_page(path, text)
    return path


def _page_path(results: xr.Dataset | Place, out: Place | None) -> Path:
    if out is not None:
        if Path(out).suffix.lower() not in (".html", ".htm"):
            raise ConfigError(f"out: must be a file that ends in .html, not {out}")
        return Path(out).expanduser()
    if isinstance(results, xr.Dataset):
        raise ConfigError('out: a Dataset has no folder, so name the page, as in "report.html"')
    given = Path(results).expanduser()
    return (given.parent if given.is_file() else given) / "report.html"
