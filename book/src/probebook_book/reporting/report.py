"""Show a chapter's findings in the notebook, and keep them in its run."""

import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display
from matplotlib.figure import Figure

from probebook.plotting.pictures import encoded, picture_of
from probebook.storage.runs import Run, save_run
from probebook_book.reporting.templates import code, listing, render
from probebook_book.runner.committed import run_name
from probebook_book.runner.steps import ChapterRun

FOR_THE_SITE = "PROBEBOOK_SITE"  # in the environment of the pages that the site executes
_ANSWER, _FIGURE, _CAPTION = "answer", "opening figure", "opening caption"


class ProseError(RuntimeError):
    """A finding on the site says what its run does not show."""


class Report:
    """Findings and tables also go into the run's ``summary.md``."""

    def __init__(self, run: Run, title: str) -> None:
        # Importing tqdm.auto, as torch does, asks for notebook widgets. Our bars are plain text.
        warnings.filterwarnings("ignore", "IProgress not found")
        self.run = run
        self._blocks = [f"# {title}"]
        self._answer: list[str] = []
        self._numbers: dict[str, int] = {}

    def open_with_answer(self) -> None:
        """Hold a place here for the ``answer`` and the ``opening`` figure, which come later.

        So a page can begin with its result, although its method is computed further down.
        """
        waiting = "*The answer and its figure appear here once all cells have run.*"
        for place, text in ((_ANSWER, waiting), (_FIGURE, " "), (_CAPTION, " ")):
            display(Markdown(text), display_id=place)
        self._numbers[_CAPTION] = 1

    def answer(self, template: str, **values: Any) -> None:
        """A ``finding`` that is shown at the top of the page and of the summary."""
        self._answer = [_typeset(paragraph) for paragraph in _guarded(template, **values)]
        text = "\n\n".join(['<div class="answer">', *self._answer, "</div>"])
        display(Markdown(text), display_id=_ANSWER, update=True)

    def finding(self, template: str, **values: Any) -> None:
        """Render a Jinja template of Markdown with ``values``; ``templates`` has its filters.

        Write it as plain prose for the committed run. ``relies_on`` maps each of its words that
        could turn out false, such as "beats", to whether it holds. If one does not, the site's
        build fails, and a reader's run shows one sentence that points to what ``see`` names.
        """
        for paragraph in _guarded(template, **values):
            self.markdown(paragraph)

    def table(
        self, table: pd.DataFrame, columns: dict[str, str] | None = None, name: str | None = None
    ) -> None:
        """Render ``table``. ``columns`` maps each heading to a format string over a row.

        With a ``name``, other pages can link to ``#table-NAME``.
        """
        if columns:
            rows = table.to_dict("records")
            cells = [[form.format(**row) for form in columns.values()] for row in rows]
            table = pd.DataFrame(cells, columns=list(columns))
        anchor = f"table-{name}" if name else None
        self.markdown(table.to_markdown(index=False, disable_numparse=True), anchor)

    def figure(
        self,
        figure: Figure | bytes,
        description: str,
        name: str | None = None,
        caption: str | None = None,
        keep: bool = True,
        opening: bool = False,
    ) -> None:
        """Show a figure, or the PNG of a small one, with ``description`` for screen readers.

        With a ``name``, other pages can link to ``#figure-NAME``, and the run may ``keep`` it. The
        ``opening`` figure goes to the place that ``open_with_answer`` holds.
        """
        picture = picture_of(figure, description, f"figure-{name}" if name else None)
        # Only HTML carries the description: the site and nbconvert drop an image's own.
        forms = {"text/html": picture.html, "image/png": encoded(picture.png)}
        metadata = {"image/png": {"width": picture.width}}
        place = {"display_id": _FIGURE, "update": True} if opening else {}
        display(forms | {"text/plain": description}, raw=True, metadata=metadata, **place)
        if caption:
            self.caption(caption, _CAPTION if opening else name or description)
        if name and keep:
            self.run.files[f"figures/{name}.png"] = picture.png

    def caption(self, text: str, key: str) -> None:
        """Number and caption what was just shown. The same ``key`` keeps its number on a rerun."""
        number = self._numbers.setdefault(key, len(self._numbers) + 1)
        markup = f'<div class="caption">\n\n**Figure {number}.** {text}\n\n</div>'
        place = {"display_id": key, "update": True} if key == _CAPTION else {}
        display(Markdown(markup), **place)

    def hold(self, place: str) -> None:
        """Hold a ``place`` here for a ``widget`` that comes later."""
        display(Markdown(" "), display_id=place)

    def widget(self, markup: str, place: str | None = None) -> None:
        """Show HTML that has no place in the summary: here, or at a ``place`` that is held."""
        display(HTML(markup), display_id=place, update=place is not None)

    def save(self, folder: Path | None) -> None:
        """Write the run to ``folder``, unless that is ``None``."""
        blocks = [self._blocks[0], *self._answer, *self._blocks[1:]]
        self.run.files["summary.md"] = ("\n\n".join(blocks) + "\n").encode()
        if folder is not None:
            save_run(self.run, folder)
            if isinstance(self.run, ChapterRun):
                self.run.forget()
            display(Markdown(f"Results are in {code(folder)}."))

    def markdown(self, text: str, anchor: str | None = None) -> None:
        """Show Markdown as it is, and keep it for the summary. Links can point to ``anchor``."""
        text = _typeset(text)
        # A MyST target would show as raw text in Jupyter.
        display(Markdown(f'<div id="{anchor}"></div>\n\n{text}' if anchor else text))
        if text not in self._blocks:  # A cell that is run twice is recorded once.
            self._blocks.append(text)


def _guarded(
    template: str,
    relies_on: Mapping[str, object] | None = None,
    see: str = "the table below",
    **values: object,
) -> list[str]:
    if not (false := [words for words, holds in (relies_on or {}).items() if not holds]):
        return render(template, values)
    if os.environ.get(FOR_THE_SITE):
        raise ProseError(
            f"The run does not bear out {listing(map(repr, false))}. Rewrite: {template}"
        )
    return [f"This run differs from the book's here: see {see}."]


def _typeset(text: str) -> str:
    """A true minus sign and a hard space keep a number or an interval on one line."""
    text = re.sub(r"(?<=[ \[(*])-(?=\d)|(?<=\de)-(?=\d\d\b)", "−", text)
    text = re.sub(r"(\[[−+]?[\d.,]+%?,) ", "\\1\N{NO-BREAK SPACE}", text)
    return re.sub(r"< (?=\d)", "<\N{NO-BREAK SPACE}", text)


def in_points(table: pd.DataFrame) -> pd.DataFrame:
    """A table of paired tests, with its differences in percentage points."""
    columns = table.columns.intersection(["delta", "low", "high", "detectable", "margin"])
    return table.assign(**{column: 100 * table[column] for column in columns})


def origin(*runs: Run) -> str:
    """What was loaded for a page, and what was computed for it so far."""
    loaded = list(dict.fromkeys(code(f"data/{run_name(run.source)}") for run in runs if run.source))
    if not loaded:
        return "Everything on this page was computed for it, from raw data."
    mixed = any(run.fresh for run in runs)
    rest = " The other records were computed from raw data." if mixed else ""
    if edited := [code(step) for run in runs for step in getattr(run, "edited", ())]:
        rest += f" The edited {listing(edited, 'step')} ran afresh."
    return (
        f"The records of the costly steps were loaded from {listing(loaded)}.{rest} "
        "Accuracies, tests, figures and findings were recomputed from them for this page."
    )
