"""Render a finding from its template, so that no result is typed into prose.

A template is Markdown with Jinja's ``{{ value }}`` and ``{% if %}``. It may call ``ruling``, and
use the filters ``number``, ``percent``, ``points``, ``p_value``, ``listing``, ``span`` and
``code``. The first three take a number, or add the interval of an ``Estimate``, a paired test or a
table's row of one. Whatever a user typed, such as a path or a model's name, goes through ``code``.
"""

import re
from collections.abc import Iterable, Mapping
from inspect import cleandoc
from pathlib import Path
from typing import Any

import jinja2

from probebook.metrics.intervals import Estimate
from probebook.metrics.rulings import ruling


def render(template: str, values: Mapping[str, object]) -> list[str]:
    """The paragraphs, each on one line, or a line an item if it is a list."""
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined)
    environment.globals["ruling"] = ruling
    filters = (number, percent, points, p_value, listing, span, code)
    environment.filters |= {function.__name__: function for function in filters}
    # A line that holds only a tag must leave no blank line, which would end the paragraph.
    source = re.sub(r"(?m)^ *(\{%(?:(?!%\}).)*%\}) *\n", r"\1", cleandoc(template) + "\n")
    text = environment.from_string(source).render(values)
    paragraphs = (each.strip() for each in re.split(r"\n *\n", text))
    return [re.sub(r" *\n *(?![ ]|- )", " ", each) for each in paragraphs if each]


def render_html(file: Path, **values: object) -> str:
    """A template of HTML, such as a thing to play with. Its values are escaped."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(file.read_text("utf-8")).render(values)


def number(value: Any, spec: str = ".2f", scale: float = 1) -> str:
    """``value`` in Python's format ``spec``."""
    if not hasattr(value, "low"):
        return format(scale * value, spec)
    centre = value.delta if hasattr(value, "delta") else value.value
    return format(Estimate(scale * centre, scale * value.low, scale * value.high), spec)


def percent(value: Any, digits: int = 1) -> str:
    """A share, as ``86.7%``."""
    return number(value, f".{digits}%")


def points(value: Any, digits: int = 2) -> str:
    """A difference of shares in percentage points, as ``+0.30``."""
    return number(value, f"+.{digits}f", scale=100)


def p_value(value: float) -> str:
    """``p = 0.046``, or ``p < 0.001``."""
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"


def code(value: object) -> str:
    """A user's string as inline code, which can be no markup, formula or table cell's end.

    Backticks alone would not do: a blank line ends them, and Jupyter reads formulas first.
    """
    if re.fullmatch(r"[\w./:@+=~-]+", text := str(value)):
        return f"`{text}`"
    spelt = re.sub(r"[\W_]", lambda match: f"&#{ord(match[0])};", text)
    return f"<code>{spelt}</code>"


def listing(items: Iterable[object], noun: str = "") -> str:
    """``"layers 1, 2 and 3"``, ``"layer 1"`` or ``"no layer"``."""
    words = [str(item) for item in items]
    if not words:
        return f"no {noun}" if noun else "none"
    if len(words) == 1:
        return f"{noun} {words[0]}" if noun else words[0]
    joined = f"{', '.join(words[:-1])} and {words[-1]}"
    return f"{noun}s {joined}" if noun else joined


def span(numbers: Iterable[int], noun: str) -> str:
    """As ``listing``, but four or more numbers in a row are ``"layers 1 to 6"``."""
    found = list(numbers)
    if len(found) > 3 and found == list(range(found[0], found[0] + len(found))):
        return f"{noun}s {found[0]} to {found[-1]}"
    return listing(found, noun)
