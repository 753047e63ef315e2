"""An evaluation as one HTML page that needs no other file."""

import base64
from importlib.resources import files
from typing import Any

import jinja2

from .charts import evaluation_charts
from .results import FIGURES, Results, format_figure


def render_page(summary: dict[str, Any], results: Results) -> str:
    template = jinja2.Environment(autoescape=True).from_string(
        files(__package__).joinpath("report.html").read_text("utf-8")
    )
    charts = {
        title: base64.b64encode(svg.encode()).decode() for title, svg in evaluation_charts(results).items()
    }
    return template.render(summary, charts=charts, headings=FIGURES, formatted=format_figure)
