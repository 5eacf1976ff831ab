"""The report: one HTML file with its figures inside, and no script."""

import base64
import io
import json
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from entrosweep.analysis import statuses
from entrosweep.analysis.description import describe
from entrosweep.analysis.labels import show, show_all
from entrosweep.analysis.study import Study
from entrosweep.core.errors import InputError
from entrosweep.reporting import tables
from entrosweep.reporting.contents import panels
from entrosweep.reporting.style import WIDTH, Panel

FIGURE_FORMATS = ("png", "pdf", "svg")

_DPI = 150


def write_report(study: Study, name: str, path: Path, folder: Path | None, figure_format: str) -> None:
    tables.format_of(path, ("html", "htm"))
    if figure_format not in FIGURE_FORMATS:
        raise InputError(f"Figures are saved as {', '.join(FIGURE_FORMATS)}; got {figure_format!r}.")
    drawn = panels(study)
    store = describe(study)
    unfinished = {kind: n for kind, n in statuses.counts(study.status).items() if kind in statuses.UNFINISHED}
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.filters["setting"] = _setting
    page = environment.from_string((resources.files(__package__) / "page.html").read_text("utf-8")).render(
        name=name,
        store=store,
        selection=show_all(study.held),
        unfinished=sum(unfinished.values()),
        reasons=statuses.listed(unfinished),
        sections=[_section(panel) for panel in drawn],
    )
    with tables.replacing(path) as scratch:
        scratch.write_text(page, "utf-8")
    for panel in drawn:
        if folder and panel.figure is not None:
            with tables.replacing(folder / f"{panel.name}.{figure_format}") as scratch:
                scratch.write_bytes(_rendered(panel.figure, figure_format, 2 * _DPI))


def _rendered(figure: Figure, kind: str, dpi: int) -> bytes:
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a label in a script that the font lacks
        figure.savefig(buffer, format=kind, dpi=dpi)
    return buffer.getvalue()


def _section(panel: Panel) -> dict[str, Any]:
    section: dict[str, Any] = {"panel": panel, "image": None, "rows": None}
    if panel.figure is not None:
        section["image"] = base64.b64encode(_rendered(panel.figure, "png", _DPI)).decode()
        section["width"] = round(100 * panel.figure.get_figwidth() / WIDTH)
    if panel.table is not None:
        frame = tables.to_frame(panel.table, 30)
        section["header"] = list(frame.columns)
        section["rows"] = [
            [_cell(value) for value in row] for row in frame.astype(object).to_numpy().tolist()
        ]
    return section


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}" if value == value else "none"
    return ("no", "yes")[value] if isinstance(value, bool) else show(value)


def _setting(value: Any) -> str:
    """A value of the sweep or its provenance, on one line of bounded length."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 600 else f"{text[:600]} ..."
