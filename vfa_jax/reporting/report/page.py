"""A report as one HTML file that needs no other, and as files for a paper."""

import base64
import contextlib
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib as mpl
import matplotlib.style
from matplotlib.axes import Axes

from vfa_jax.reporting import export, findings, words
from vfa_jax.reporting.plot import style
from vfa_jax.reporting.ranking import ranking_of
from vfa_jax.reporting.report import contents
from vfa_jax.reporting.report.contents import Contents, Section
from vfa_jax.reporting.report.figures import Picture
from vfa_jax.reporting.report.scales import drawn
from vfa_jax.reporting.tuning import best_table, compare_table

_MOST_ROWS = 200
_MOST_PAIRED = 8
_MOST_LATEX_ROWS = 30
_BEST_TITLES = {"score": "tuned score", "naive": "own mean", "edge": "on the edge"}


def html(report: Contents) -> str:
    """The page. Plots are SVG images whose labels are text, which the browser's fonts draw."""
    results = report.results
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    computed_with = contents.stored(results, "versions") | contents.stored(results, "hardware")
    with _same_look({"svg.fonttype": "none"}), style.ignoring_missing_glyphs():
        sections = [_section(section, report.last) for section in report.sections]
    return templates.get_template("page.html").render(
        title=contents.title(results),
        overview=contents.overview(results),
        partial=findings.partial(results),
        sections=sections,
        has_more_tasks=report.has_more_tasks,
        config=contents.config_text(results),
        computed_with={name: words.value(x) for name, x in computed_with.items()},
    )


def files(report: Contents, kind: str) -> dict[str, bytes]:
    """Each section's plots in one format, and its tables as CSV and LaTeX, by their names."""
    made = {}
    for i, section in enumerate(report.sections, 1):
        start = f"{i}-{export.file_name(section.title)}-" if len(report.sections) > 1 else ""
        scored, tuned = section.scored, section.tuned
        tables = {"ranking": ranking_of(scored, None).table, "best": best_table(scored, tuned)}
        if len(tuned) > 1:
            tables["differences"] = compare_table(scored, tuned)
        for name, table in tables.items():
            made[f"{start}{name}.csv"] = export.to_csv(table).encode()
            made[f"{start}{name}.tex"] = export.to_latex(table[:_MOST_LATEX_ROWS]).encode()
        with _same_look({}):
            pairs = zip(section.pictures, drawn(section.pictures), strict=True)
            for j, (picture, ax) in enumerate(pairs, 1):
                name = f"{start}figure-{j}-{export.file_name(picture.title.lower())}.{kind}"
                made[name] = style.rendered(ax, kind)
    return made


def _section(section: Section, last: float) -> dict[str, Any]:
    scored, tuned = section.scored, section.tuned
    is_pooled, count = "tasks" in scored.data.attrs, len(scored.settings.distinct())
    if is_pooled:
        score = "a run's percentile among those of its task, averaged over the tasks"
    else:
        stretch = "over the curve" if last == 1 else f"over the last {100 * last:g}% of the curve"
        score = f"a run's mean {words.value(scored.metric)} {stretch if last else 'at the end'}"
    agents = None
    if len(tuned) > 1:
        table = best_table(scored._replace(task={}), tuned)
        agents = findings.cells(table, scored, **_BEST_TITLES)
    pairs = compare_table(scored._replace(task={}), tuned[:_MOST_PAIRED])
    return {
        "title": section.title,
        "score": f"The score is {score}; {scored.better} is better.",
        "finding": findings.finding(scored, tuned),
        "images": list(map(_image, section.pictures, drawn(section.pictures))),
        "agents": agents,
        "pairs": findings.cells(pairs, scored, difference="a − b") if len(pairs) else None,
        "ranking": findings.cells(ranking_of(scored, _MOST_ROWS).table, scored),
        "settings": count,
    }


@contextlib.contextmanager
def _same_look(settings: dict[Any, Any]) -> Iterator[None]:
    """A user's matplotlibrc, which may ask for TeX or a dark theme, does not reach a report."""
    with matplotlib.style.context("default"), mpl.rc_context(settings):
        yield


def _image(picture: Picture, ax: Axes) -> tuple[str, str, str]:
    """Its title, its caption, and itself as an address."""
    address = "data:image/svg+xml;base64," + base64.b64encode(style.rendered(ax, "svg")).decode()
    return picture.title, picture.caption_for(ax), address
