"""The book's one style."""

import io
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

from probebook.plotting.looks import CONDITIONS

_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": cycler(color=[look["color"] for look in CONDITIONS]),
    "grid.color": "#E8E8E8",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "lines.markersize": 5,
    "errorbar.capsize": 2,
}


def panels(
    columns: int = 1, height: float = 3.6, rows: int = 1, width: float = 7.6, **options: Any
) -> tuple[Figure, Any]:
    """By default as wide as the page. pyplot does not know it, so a notebook shows it only once."""
    mpl.rcParams.update(_SETTINGS)
    figure = Figure(figsize=(width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def legend_below(figure: Figure, columns: int = 4) -> None:
    """One legend for all panels, where it hides no data."""
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, labels = ax.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    figure.legend(entries.values(), entries, loc="outside lower center", ncols=columns)


def percent(axis: Any) -> None:
    """Label an axis of shares in per cent."""
    axis.set_major_formatter(lambda share, _: f"{100 * share:g}%")


def plain_log(axis: Any) -> None:
    """Label a logarithmic axis with plain numbers."""
    axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


def bars(table: Any, column: str, scale: float = 1) -> list[Any]:
    """The lengths of error bars from ``column`` to the table's ``low`` and ``high``."""
    below, above = table[column] - table["low"], table["high"] - table[column]
    return [scale * below.clip(lower=0), scale * above.clip(lower=0)]


def named_bars(table: Any, name: str, scale: float = 1) -> list[Any]:
    """The same where the interval's ends are ``NAME_low`` and ``NAME_high``."""
    return bars(table.assign(low=table[f"{name}_low"], high=table[f"{name}_high"]), name, scale)


def png(figure: Figure, dpi: int = 150) -> bytes:
    """The figure as an image."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    """The figure as a vector drawing, with the TrueType fonts that publishers ask for."""
    buffer = io.BytesIO()
    with mpl.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()
