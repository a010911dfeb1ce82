"""What a chapter hands to the front page: its answer in a sentence, and a small figure."""

import html
from collections.abc import Mapping

from IPython.display import HTML
from matplotlib.figure import Figure

from probebook.plotting.looks import CONDITIONS
from probebook.plotting.pictures import picture_of
from probebook.plotting.style import panels


def card(sentence: str, title: str, bars: Mapping[str, float], form: str = "{:.1%}") -> None:
    """Glue the card under the name ``card``. The first bar is the sentence's subject."""
    from myst_nb import glue  # It imports Sphinx, which only a notebook should wait for.

    listed = "; ".join(f"{label}, {form.format(value)}" for label, value in bars.items())
    image = picture_of(_bar_chart(title, bars, form), f"Bar chart. {title}: {listed}.").html
    glue("card", HTML(f"<p>{html.escape(sentence)}</p>{image}"), display=False)


def _bar_chart(title: str, bars: Mapping[str, float], form: str) -> Figure:
    figure, ax = panels(height=0.45 + 0.29 * len(bars), width=3.5)
    colours = [CONDITIONS[2]["color"], *[CONDITIONS[3]["color"]] * (len(bars) - 1)]
    drawn = ax.barh(list(bars), list(bars.values()), 0.7, color=colours)
    ax.bar_label(drawn, [form.format(value) for value in bars.values()], padding=3)
    figure.suptitle(title, size=10, weight="bold")
    ax.set(xticks=[], frame_on=False)
    ax.margins(x=0.35)
    ax.tick_params(length=0)
    ax.invert_yaxis()
    ax.grid(False)
    return figure
