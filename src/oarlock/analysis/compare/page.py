"""A comparison as one HTML page."""

from __future__ import annotations

from oarlock.analysis.compare.layers import FLOAT16_MAX, Comparison
from oarlock.analysis.compare.table import HEADINGS, cells
from oarlock.analysis.log_plot import LogPlot
from oarlock.analysis.pages import render

_MOST_DECADES = 12


def render_page(comparison: Comparison, model_name: str) -> str:
    layers = comparison.layers
    precision = "" if comparison.precision == "float32" else f" in {comparison.precision}"
    errors = [layer.error for layer in layers]
    magnitudes = [max(abs(layer.low or 0), abs(layer.high or 0)) for layer in layers]
    return render(
        "compare.html",
        title=f"{model_name}: {comparison.engine}{precision} beside {comparison.against}",
        comparison=comparison,
        has_cpu=any(layer.place == "cpu" for layer in layers),
        errors=errors,
        error_plot=LogPlot(len(layers), [*errors, comparison.tolerance], _MOST_DECADES),
        magnitudes=magnitudes,
        magnitude_plot=LogPlot(len(layers), [*magnitudes, FLOAT16_MAX], _MOST_DECADES),
        float16_max=FLOAT16_MAX,
        headings=HEADINGS,
        cells=cells,
    )
