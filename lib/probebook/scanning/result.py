"""What a scan returns."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from probebook.auditing.predictions import as_text
from probebook.inputs.places import InputError, listed, shown
from probebook.plotting.style import pdf, png
from probebook.scanning.probe import CellProbe
from probebook.scanning.settings import ScanSettings
from probebook.scanning.sources import Cell
from probebook.storage.runs import (
    Run,
    check_destination,
    check_inputs_stay,
    check_replaceable,
    save_run,
)


@dataclass(frozen=True, repr=False, eq=False)
class Scan:
    """The held-out scores of linear probes.

    ``table`` has a row for each label, model, layer and head. ``by_layer``, ``by_model`` and
    ``best`` have one for the best cell of each layer, of each model and of all. Their score is that
    of choosing on validation data in each fold, and so may differ from the named cell's own.
    """

    table: pd.DataFrame
    by_layer: pd.DataFrame
    by_model: pd.DataFrame
    best: pd.DataFrame
    sentence: str
    next_audit: str
    notes: list[str]
    warnings: list[str]
    _probes: Mapping[str, Mapping[Cell, CellProbe]]
    _layer_counts: Mapping[str | None, int]
    _run: Run
    _inputs: Sequence[Path | None]

    def __repr__(self) -> str:
        return f"<Scan: {' '.join([self.sentence, *(f'Warning. {w}' for w in self.warnings)])}>"

    def figure(self, label: str | None = None, model: str | None = None) -> Figure:
        """One heatmap of all the scores, or of those of one ``label`` or one ``model``."""
        from probebook.scanning.figures import scan_figure  # seaborn takes a second to import.

        tables = self.table, self.by_layer, self.by_model
        return scan_figure(*(self._rows(table, label, model) for table in tables))

    def probe(
        self,
        label: str | None = None,
        layer: int | None = None,
        head: int | None = None,
        model: str | None = None,
    ) -> CellProbe:
        """A cell's weights. What is left open is the best on validation data.

        A negative ``layer`` counts from the end of all of a model's layers, scanned or not.
        """
        if label is None and len(self.best) > 1:
            raise InputError(f"Name one of the labels: {listed(self.best['label'])}.")
        rows = self._rows(self.table, label, model)
        if layer is not None:
            from_end = rows["layer"] - rows["model"].map(self._layer_counts)
            rows = rows[rows["layer"].isin([layer]) | from_end.isin([layer])]
            if rows.empty:
                raise InputError(f"The scan has no layer {layer}.")
        if head is not None:
            rows = rows[rows["head"].isin([head])]
            if rows.empty:
                raise InputError(f"The scan has no head {head}.")
        row = rows.loc[rows["validation_loss"].idxmin()]
        cell = Cell._make(None if pd.isna(row[name]) else row[name] for name in Cell._fields)
        return self._probes[row["label"]][cell]

    def save(self, folder: str | Path) -> None:
        """Write the tables, the figure and a summary to a new folder, or over a scan."""
        folder = Path(folder).expanduser()
        check_folder(folder, self._inputs)
        run, figure = deepcopy(self._run), self.figure()
        for name in ("table", "by_layer", "by_model", "best"):
            run.put_table(f"{name}.csv", as_text(getattr(self, name)))
        run.files |= {"figures/scan.png": png(figure, 200), "figures/scan.pdf": pdf(figure)}
        run.files["summary.txt"] = "\n\n".join([*self.lines(), ""]).encode(errors="replace")
        save_run(run, folder)

    def lines(self) -> list[str]:
        """The notes, the warnings, the finding and the next step."""
        return [
            *(f"Note: {note}" for note in self.notes),
            *(f"Warning: {warning}" for warning in self.warnings),
            self.sentence,
            f"Audit next: {self.next_audit}",
        ]

    def _rows(self, table: pd.DataFrame, label: str | None, model: str | None) -> pd.DataFrame:
        for name, wanted in {"label": label, "model": model}.items():
            if wanted is None:
                continue
            if str(wanted) not in (known := list(table[name].dropna().unique())):
                others = f" It has {listed(known)}." if known else ""
                raise InputError(f"The scan has no {name} {shown(wanted)}.{others}")
            table = table[table[name] == str(wanted)]
        if table["score"].isna().all():
            raise InputError(f"That label was not scanned. {table['problem'].iloc[0]}")
        return table.dropna(subset="score")


def check_folder(folder: Path, inputs: Sequence[Path | None]) -> None:
    """Refuse a folder in which a scan would cost a file, or could not be written."""
    check_replaceable(folder, ScanSettings.chapter)
    check_inputs_stay(folder, inputs)
    check_destination(folder)
