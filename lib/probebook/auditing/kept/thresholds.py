"""Set a kept probe's threshold on benign examples, and store it in the audit's folder."""

import hashlib
import json
import math
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing.features.recipe import sentence_numbers
from probebook.auditing.kept import reading
from probebook.auditing.kept.additions import adding_to
from probebook.auditing.kept.batches import batches
from probebook.auditing.kept.probe_files import THRESHOLDS, load_probe, stored_thresholds
from probebook.auditing.kept.training_set import was_trained_on
from probebook.auditing.probe import Probe, Threshold
from probebook.auditing.splits.copies import input_keys
from probebook.inputs import arrays, labels
from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError, Place, listed, shown
from probebook.inputs.roles import Request
from probebook.metrics.monitoring import fpr_threshold

# Log-odds this close are tied, and rounding moves one by less than this share of their spread.
_TIED, _ROUNDING = 1e-5, 0.01


def set_threshold(
    folder: str | Path,
    benign: Any,
    fpr: float | None = None,
    flag: Any = None,
    *,
    groups: Any = None,
    spans: Any = None,
    layer: int | None = None,
    model: str | Path | None = None,
    device: str = "auto",
    save: bool = True,
) -> Probe:
    """Give a saved audit's probe a threshold that keeps a false-positive rate, and store it.

    The threshold is that of :func:`fpr_threshold`, at 95% confidence, or just above it if several
    examples have that very score. Examples that fitted or chose the probe do not count. If too few
    are left, the error says how many are needed, before a model has run on them.

    Parameters
    ----------
    folder : str or Path
        Where the audit was saved.
    benign : file, or texts, conversations or features
        Examples like those to come, none of which should be flagged. 1% needs 299. Words and
        images come in a file or a folder.
    fpr : float, optional
        The false-positive rate. By default the stored threshold's, or else the audit's: 0.01.
    flag : optional
        The class to flag. By default the stored threshold's, or the audit's, or the later of two.
    groups, spans : arrays, or the names of a file's columns, optional
        Examples that share a group count as one. A file's columns are by default the audit's.
    layer, model, device
        As for :func:`load_probe`.
    save : bool
        Whether to store it, so that :func:`load_probe` and ``probebook apply`` use it.

    Returns
    -------
    Probe
        With its ``threshold``, and so with ``flagged``.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from probebook import audit, load_probe, set_threshold
    >>> Z, new = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     audit(Z, np.where(Z[:, 0] > 0, "unsafe", "safe")).save(folder)
    ...     set_threshold(folder, new[new[:, 0] < 0], fpr=0.05).threshold.flag
    ...     load_probe(folder).flagged([[2.0, 0.0, 0.0], [-2.0, 0.0, 0.0]]).tolist()
    'unsafe'
    [True, False]
    """
    folder = Path(folder).expanduser()
    probe = load_probe(folder, layer, model=model, device=device)
    if isinstance(benign, str | Path):
        if not all(isinstance(each, str | None) for each in (groups, spans)):
            raise InputError("Beside a file, groups and spans are the names of its columns.")
        columns = {"group": groups, "span": spans}
        probe = on_file(probe, folder, Path(benign).expanduser(), columns, fpr, flag)
    else:
        examples = _in_memory(probe, benign, groups, spans)
        probe = _calibrated(probe, folder, "benign", lambda _: [examples], fpr, flag)
    if save:
        store_threshold(probe, folder)
    return probe


class _Unlabelled(Request):
    """For examples whose groups are read, as those to score are, but which have no labels."""

    def reads(self, role: str) -> bool:
        return role != "label" and super().reads(role)


def on_file(
    probe: Probe, audit: Path, file: Path, given: reading.Columns, fpr: float | None, flag: Any
) -> Probe:
    """The probe with the threshold that a file of any length sets. It is read twice."""
    usual = probe.layout.columns
    named = reading.input_columns(probe, file, given)
    named |= {"label": usual.get("label"), "group": given.get("group") or usual.get("group")}
    request = _Unlabelled.of(named, purpose="score", features=probe.layout.feature_names)

    def read(notes: list[str]) -> Iterable[Examples]:
        for examples in reading.pieces(probe, file, request, notes):
            if examples.sentences and examples.positions is not None:
                # The words of a sentence are not independent.
                examples = replace(examples, groups=sentence_numbers(examples)[examples.positions])
            if given.get("group") and examples.groups is None:
                raise InputError(f"it has no column {shown(given['group'])} for the groups.")
            yield examples

    return _calibrated(probe, audit, file, read, fpr, flag)


def store_threshold(probe: Probe, folder: Path) -> None:
    """Put it in the place of any that its layer had."""
    assert probe.threshold is not None
    with adding_to(folder) as files:
        if not np.array_equal(load_probe(folder, probe.layer).coef, probe.coef):
            raise InputError(f"{folder} holds another audit by now. Set the threshold again.")
        thresholds = stored_thresholds(folder) | {probe.layer: probe.threshold}
        stored = {layer: asdict(each) for layer, each in sorted(thresholds.items())}
        files[THRESHOLDS] = (json.dumps(stored, indent=2) + "\n").encode()


def _in_memory(probe: Probe, X: Any, groups: Any, spans: Any) -> Examples:
    examples = probe.examples(X, spans)
    if examples.Z is None and examples.texts is None:
        raise InputError("Give benign words as a treebank, and benign images as a file or folder.")
    if groups is None:
        return examples
    values = labels.check_kinds(arrays.column(groups, Place("groups")), "group", False)
    if len(values) != len(examples.ids):
        raise InputError(f"There are {len(examples.ids):,} examples, but {len(values):,} groups.")
    return replace(examples, groups=values)


def _calibrated(
    probe: Probe,
    audit: Path,
    source: Path | str,
    read: Callable[[list[str]], Iterable[Examples]],
    fpr: float | None,
    flag: Any,
) -> Probe:
    """``read`` gives the examples in pieces: first to count them, and then to score them."""
    chosen = probe.named_flag(flag) is not None
    fpr, flag, notes = probe.rate(fpr), probe.class_to_flag(flag), list[str]()
    with reading.about(source):
        new, distinct, units = _survey(probe, audit, read(notes), notes)
        _threshold(np.zeros(len(new)), new, distinct, units, fpr)  # It refuses too few.
        parts: list[np.ndarray] = []
        for examples in read([]):
            for _, batch in batches(examples, probe):
                parts.append(probe.flag_scores(reading.features(probe, batch, not parts), flag))
        scores = np.concatenate(parts)
        if (share := (scores[new] > 0).mean()) > 0.5:
            doubt = f"gives {share:.0%} of the benign examples the class {shown(flag)}"
            if not chosen:
                raise InputError(
                    f"the probe {doubt}, which would be the flagged one. Say which of "
                    f"{listed(probe.layout.classes or ())} to flag, with --flag (in Python, flag=)."
                )
            notes.append(f"The probe {doubt}. Check that this is the class to flag.")
        value = _threshold(scores, new, distinct, units, fpr)
    if (np.abs(scores[new] - value) <= _TIED).sum() > 1:
        # A frequent input sets it, whose score may round higher in another batch.
        value += max(_ROUNDING * float(scores[new].std()), _TIED)
    groups = None if units is None else len(set(units[new]))
    threshold = Threshold(value, flag, fpr, int(new.sum()), groups, list(dict.fromkeys(notes)))
    return replace(probe, threshold=threshold)


def _survey(
    probe: Probe, audit: Path, pieces: Iterable[Examples], notes: list[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Which examples are new to the probe, which are no copy of an earlier one, and any groups."""
    known, keys, groups = [], [], []
    for examples in pieces:
        known.append(was_trained_on(examples, probe, audit, notes))
        groups.append(examples.groups)
        for _, batch in batches(examples, probe):
            keys += [hashlib.sha256(ascii(key).encode()).digest()[:8] for key in input_keys(batch)]
    new = ~np.concatenate(known)
    if not new.all():
        notes.append(
            f"{(~new).sum():,} of the {len(new):,} benign examples were used to fit or choose the "
            "probe, and do not count."
        )
    return new, ~pd.Index(keys).duplicated(), reading.units_of(groups)


def _threshold(
    scores: np.ndarray, new: np.ndarray, distinct: np.ndarray, units: np.ndarray | None, fpr: float
) -> float:
    """Copies may be how often an input really comes, or a slip. The higher threshold suits both."""
    found = []
    for rows in (new & distinct, new):
        left_out = {
            "were used to fit or choose the probe": (~new).sum(),
            "repeat another": (new & ~rows).sum(),
        }
        causes = " and ".join(f"{count:,} {what}" for what, count in left_out.items() if count)
        because = f" Of the {len(new):,} examples, {causes}; those do not count." if causes else ""
        if not rows.any():
            needed = math.ceil(math.log(0.05) / math.log1p(-fpr))
            raise InputError(f"The threshold needs {needed:,} new benign examples.{because}")
        groups = None if units is None else units[rows]
        if groups is not None and len(set(groups)) == 1:
            raise InputError(f"All benign examples are in one group, and count as one.{because}")
        try:
            found.append(fpr_threshold(scores[rows], fpr, groups=groups))
        except ValueError as error:
            raise InputError(f"{error}{because}") from None
    return max(found)
