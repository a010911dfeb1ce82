"""Apply a kept probe to a user's file, of any length."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing import predictions
from probebook.auditing.kept import reading
from probebook.auditing.kept.batches import batches
from probebook.auditing.kept.training_set import was_trained_on
from probebook.auditing.monitor import recall_sentence
from probebook.auditing.probe import PAGE_ROWS, Evaluation, Probe, class_codes
from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError, Place, listed, shown
from probebook.inputs.read import read_pieces
from probebook.inputs.roles import Request
from probebook.storage.receipts import write_output


@dataclass(frozen=True)
class Application:
    """How many examples were ``answered``, and what was found.

    The ``table`` has a row for each row of the file. It is ``None`` if it was written out instead.
    ``findings`` are lines on the score and on what was flagged. The ``page`` is one of coloured
    tokens, if it was asked for.
    """

    table: pd.DataFrame | None
    answered: int
    notes: tuple[str, ...]
    findings: tuple[str, ...]
    page: bytes | None

    @property
    def csv(self) -> bytes:
        """The table, in which the user's text stays text."""
        if self.table is None:
            raise ValueError("The table was written to a file, and not kept.")
        return _csv(self.table, header=True)


@dataclass
class _Tally:
    """What is kept of the examples that have passed. Each list has an array for each piece.

    For a page of the class ``page_flag``, ``highest`` has the texts that score highest so far.
    """

    page_flag: Any = None
    answered: int = 0
    flagged: int = 0
    notes: list[str] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    scores: list[np.ndarray] = field(default_factory=list)
    labels: list[np.ndarray] = field(default_factory=list)
    groups: list[np.ndarray | None] = field(default_factory=list)
    trained_on: list[np.ndarray] = field(default_factory=list)
    highest: Examples | None = None
    highest_scores: np.ndarray = field(default_factory=lambda: np.zeros(0))


def apply_probe(
    probe: Probe,
    file: Path,
    text: str | None = None,
    image: str | None = None,
    label: str | None = None,
    group: str | None = None,
    audit: Path | None = None,
    *,
    span: str | None = None,
    out: Path | None = None,
    fpr: float | None = None,
    flag: Any = None,
    page: bool = False,
) -> Application:
    """Columns of texts, spans, images and groups are the audit's, unless they are named.

    The examples of the ``audit`` in that folder are left out of the score, whose recall is that of
    the class ``flag`` at ``fpr``. With ``out``, the rows are written as they are answered, to a
    file that appears once all has gone well.
    """
    if page:
        check_page(probe)
    if page or flag is not None or fpr is not None:
        _check_monitor(probe, fpr, flag)
    layout = probe.layout
    named = reading.input_columns(probe, file, {"text": text, "image": image, "span": span})
    named["label"] = label or layout.columns.get("label")
    named["group"] = group or reading.usual_group(probe, file)
    request = Request.of(
        named,
        continuous=layout.targets is not None,
        purpose="score" if label else "predict",
        features=layout.feature_names,
        classes=layout.classes,
    )
    tally, markup = _Tally(probe.class_to_flag(flag) if page else None), None

    def tables() -> Iterator[pd.DataFrame]:
        nonlocal markup
        with closing(reading.pieces(probe, file, request, tally.notes)) as pieces:
            for examples in pieces:
                with reading.about(file):
                    yield from _answer(probe, file, request, examples, audit, tally)
        with reading.about(file):
            if label:
                _score(probe, tally, fpr, flag)
            if page:
                markup = probe.token_page(tally.highest, flag, among=tally.answered)

    table = None
    if out is None:
        table = pd.concat(tables(), ignore_index=True)
    else:
        write_output(out, (_csv(part, header=not at) for at, part in enumerate(tables())))
    if probe.threshold:
        tally.findings.append(f"Threshold: {probe.threshold}")
        tally.findings.append(f"Flagged: {tally.flagged:,} of {tally.answered:,} examples.")
    if page and tally.answered > PAGE_ROWS:
        tally.notes.append(f"The page shows only the {PAGE_ROWS} texts with the highest scores.")
    notes, findings = tuple(dict.fromkeys(tally.notes)), tuple(tally.findings)
    content = None if markup is None else markup.encode(errors="replace")
    return Application(table, tally.answered, notes, findings, content)


def check_page(probe: Probe) -> None:
    """Refuse a page of coloured tokens for a probe that has none."""
    if probe.recipe is None or probe.recipe.reads != "texts":
        raise InputError("--html colours the tokens of texts, and this probe reads none.")


def _check_monitor(probe: Probe, fpr: float | None, flag: Any) -> None:
    """Refuse a rate or a class that cannot be served, before a model runs."""
    probe.rate(fpr)
    flag = probe.class_to_flag(flag)
    if probe.threshold and flag != probe.threshold.flag:
        raise InputError(
            f"The probe's threshold is for the class {shown(probe.threshold.flag)}. To flag "
            f"{shown(flag)}, set another with --benign."
        )


def _answer(
    probe: Probe,
    file: Path,
    request: Request,
    examples: Examples,
    audit: Path | None,
    tally: _Tally,
) -> Iterator[pd.DataFrame]:
    """The rows for one piece of a file, a batch at a time."""
    scoring, answered, scores = request.purpose == "score", examples, []
    if scoring and examples.sentences:  # Words without the label get a prediction too.
        (answered,) = read_pieces(file, replace(request, purpose="predict"), [])
    if scoring:
        _keep_labels(probe, examples, audit, tally)
    for rows, batch in batches(answered, probe):
        Z = reading.features(probe, batch, not tally.answered)
        scores += [probe.decision_function(Z).reshape(len(Z), -1)] if scoring else []
        table = _answers(probe, batch.ids, Z)
        tally.answered += len(Z)
        tally.flagged += int(table["flagged"].sum()) if probe.threshold else 0
        if tally.page_flag is not None:
            _keep_highest(batch, probe.flag_scores(Z, tally.page_flag), tally)
        yield _with_gaps(table, answered, rows)
    if scoring:
        tally.scores.append(np.concatenate(scores))
    if answered is not examples:
        tally.scores[-1] = tally.scores[-1][examples.positions]


def _answers(probe: Probe, ids: np.ndarray, Z: np.ndarray) -> pd.DataFrame:
    names = predictions.column_names("prediction", probe.layout.targets)
    columns = dict(zip(names, probe.predict(Z).reshape(len(Z), -1).T, strict=True))
    if (classes := probe.layout.classes) is not None:
        chances = probe.predict_proba(Z).round(6).T
        columns |= {f"probability.{c}": p for c, p in zip(classes, chances, strict=True)}
    if probe.threshold:
        columns |= {"score": probe.flag_scores(Z), "flagged": probe.flagged(Z)}
    return pd.DataFrame({"id": ids} | columns)


def _keep_highest(batch: Examples, scores: np.ndarray, tally: _Tally) -> None:
    """Of the texts so far and this batch, keep as many as a page holds, in the file's order."""
    parts = [batch] if tally.highest is None else [tally.highest, batch]
    scores = np.concatenate([tally.highest_scores, scores])
    rows = np.sort(np.argsort(-scores, kind="stable")[:PAGE_ROWS])
    texts = [text for part in parts for text in part.texts or ()]
    ids = np.concatenate([part.ids.astype(object) for part in parts])
    spans = [part.spans for part in parts if part.spans is not None]
    tally.highest_scores = scores[rows]
    tally.highest = replace(
        batch,
        texts=[texts[row] for row in rows],
        ids=ids[rows],
        spans=np.concatenate(spans)[rows] if spans else None,
    )


def _with_gaps(table: pd.DataFrame, examples: Examples, batch: slice) -> pd.DataFrame:
    """A row that is no example, such as an empty text, has its id and no answer."""
    if (rows := examples.rows) is None:
        return table
    start = rows.positions[batch.start] if batch.start else 0
    end = rows.positions[batch.stop] if batch.stop < len(rows.positions) else len(rows.ids)
    whole = pd.DataFrame("", range(end - start), table.columns, dtype=object)
    whole["id"] = pd.Series(["" if i is None else i for i in rows.ids[start:end]], dtype=object)
    whole.iloc[rows.positions[batch] - start] = table.to_numpy(object)
    return whole


def _csv(table: pd.DataFrame, header: bool) -> bytes:
    table = predictions.as_text(table, exact=True)
    return table.to_csv(index=False, header=header, lineterminator="\n").encode(errors="replace")


def _keep_labels(probe: Probe, examples: Examples, audit: Path | None, tally: _Tally) -> None:
    y = examples.y
    if probe.classes is not None:
        y = probe.classes[class_codes(y.tolist(), probe.classes, Place("--label"))]
    tally.labels.append(y)
    tally.groups.append(examples.groups)
    if audit is None:
        tally.trained_on.append(np.zeros(len(y), bool))
    else:
        tally.trained_on.append(was_trained_on(examples, probe, audit, tally.notes))


def _score(probe: Probe, tally: _Tally, fpr: float | None, flag: Any) -> None:
    """Add to the findings the score on the examples that are new to the probe, if enough are."""
    y, new, notes = np.concatenate(tally.labels), ~np.concatenate(tally.trained_on), tally.notes
    if (units := reading.units_of(tally.groups)) is None:
        units = np.arange(len(y))
    if not new.all():
        notes.append(
            f"{(~new).sum():,} of the {len(new):,} examples were used to fit or choose the probe, "
            "and are left out of the score."
        )
        if len(set(units[new])) < 2 or (y.ndim == 2 and not np.ptp(y[new], axis=0).all()):
            left = "Too few are left" if new.any() else "None is left"
            notes.append(f"{left}, so there is no score. The audit's report has the held-out one.")
            return
    if len(y) > 1 and len(set(units)) == 1:
        notes.append("All examples are in one group, and count as one, so there is no score.")
        return
    if probe.classes is not None and len(present := np.unique(y[new])) < len(probe.classes):
        notes.append(
            f"The scored examples have only {listed(present.tolist())} of the "
            f"probe's {len(probe.classes)} classes, so the score says nothing of the others."
        )
    # Only the scores were kept, so a probe that passes them on unchanged is the one to evaluate.
    scores = np.concatenate(tally.scores)[new]
    layout = replace(probe.layout, layers=[0], layer_count=1, feature_names=None, recipe=None)
    count = scores.shape[1]
    passing = Probe(0, np.eye(count), np.zeros(count), layout, threshold=probe.threshold)
    found = passing.evaluate(scores, y[new], units[new], fpr=fpr, flag=flag)
    tally.findings += _findings(found, probe.named_flag(flag) is not None)
    if probe.threshold:
        flagged, positive = passing.flagged(scores), y[new] == probe.threshold.flag
        tally.findings.append(
            f"At the threshold: {flagged[positive].sum():,} of the {positive.sum():,} scored "
            f"examples of the class {shown(probe.threshold.flag)} are flagged, and "
            f"{flagged[~positive].sum():,} of the {(~positive).sum():,} others."
        )


def _findings(score: Evaluation, flag_is_named: bool) -> Iterator[str]:
    inverts = " The probe inverts: it does worse than guessing." if score.below_chance else ""
    area = f" The AUROC is {score.auroc:.3f}." if score.auroc else ""
    yield f"Score: {score.metric} {score}.{area}{inverts}"
    if score.recall and score.fpr:
        yield f"Monitor: {recall_sentence(score.recall, score.flag, score.fpr, flag_is_named)}"
