"""Renders plots to image files, without a display. Matplotlib is imported on first use."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import numpy as np

from ..core.storage_path import StoragePath
from ..taxonomy.metrics import CURVE_CUTOFFS
from ..taxonomy.release_metrics import ReliabilityBin

if TYPE_CHECKING:
    from matplotlib.figure import Figure

IMAGE_SUFFIXES = (".png", ".svg", ".pdf")
_COLOR_CYCLE_LENGTH = 10
_TOTAL_MARKER_AREA = 1500


@contextmanager
def open_figure(target: StoragePath, width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of `width` by `height` inches, and save it in the format of the suffix of `target`.

    Math parsing is off, so that a name with dollar signs stays text.
    """
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        figure = Figure((width, height), layout="constrained")
        yield figure
        figure.savefig(image, format=target.suffix[1:], dpi=110)
    target.write_bytes(image.getvalue())


def plot_recall_curves(curves_by_preset: dict[str, list[dict[str, float]]], target: StoragePath) -> None:
    """Plot each preset's mean recall against k, in a band from the minimum to the maximum over its runs."""
    with open_figure(target, 8, 5) as figure:
        axes = figure.subplots()
        for preset_index, (preset, curves) in enumerate(curves_by_preset.items()):
            recall = np.array([list(curve.values()) for curve in curves])  # [run_count, cutoff_count]
            line_style = ".-" if preset_index < _COLOR_CYCLE_LENGTH else ".--"
            [line] = axes.semilogx(CURVE_CUTOFFS, recall.mean(0), line_style, label=preset)
            axes.fill_between(
                CURVE_CUTOFFS, recall.min(0), recall.max(0), color=line.get_color(), alpha=0.15, lw=0
            )
        axes.set(xlabel="k", ylabel="Recall@k: fraction of true positions in the top k", ylim=(0, 1))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)


def plot_reliability(runs_by_preset: dict[str, list[list[ReliabilityBin]]], target: StoragePath) -> None:
    """Plot the precision of each run against its confidence. A point's area is its fraction of the queries."""
    with open_figure(target, 7.5, 6) as figure:
        axes = figure.subplots()
        axes.plot([0, 1], [0, 1], ":", color="gray", label="calibrated")
        for preset_index, (preset, runs) in enumerate(runs_by_preset.items()):
            for run_index, bins in enumerate(runs):
                points = [(entry["confidence"], entry["precision"], entry["queries"]) for entry in bins]
                confidence, precision, query_counts = np.array(points).T
                color = f"C{preset_index}"
                axes.plot(confidence, precision, color=color, label=None if run_index else preset)
                areas = _TOTAL_MARKER_AREA * query_counts / query_counts.sum()
                axes.scatter(confidence, precision, areas, color=color, alpha=0.5, clip_on=False)
        axes.set(
            xlabel="Confidence of the top suggestion", ylabel="Fraction correct", xlim=(0, 1), ylim=(0, 1)
        )
        axes.grid(alpha=0.3)
        figure.legend(loc="outside right upper", frameon=False)
