"""The scan as a function: of arrays, or of a file."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from probebook.inputs.examples import Examples
from probebook.inputs.places import InputError
from probebook.scanning import next_audit
from probebook.scanning.files import file_features, read_labels
from probebook.scanning.labels import attempt, labelled, named_columns, unlabelled
from probebook.scanning.pipeline import run_scan
from probebook.scanning.result import Scan, check_folder
from probebook.scanning.search import Row
from probebook.scanning.settings import ScanSettings
from probebook.scanning.sources import stored_source


def scan(
    Z: Any,
    labels: Any,
    groups: Any = None,
    split: Any = None,
    *,
    task: str | None = None,
    layers: Sequence[int] | None = None,
    seed: int = 0,
) -> Scan:
    """Fit a linear probe for each label at each layer or head, and find where it reads best.

    The examples are split as in :func:`audit`. Each fold chooses its penalties and its best cell
    without its test rows, so the best of many cells of noise scores at chance.

    Parameters
    ----------
    Z : array (n, d), (n, layers, d) or (n, layers, heads, head width)
        Frozen features, or a dict of several models' by name. A layer's number is its place here.
    labels : array (n,), or a data frame or dict with a column for each label
        A label that cannot be scanned, such as a constant one, says why in its ``problem``.
    groups : array (n,), optional
        Examples that share a group never fall on both sides of a split.
    split : array (n,), optional
        ``"train"``, ``"validation"`` or ``"test"`` for each. Without it they are cross-fitted.
    task : str, optional
        ``"classification"``, scored by balanced accuracy, or ``"regression"``, scored by R². By
        default a label is continuous if it has fractions, and else holds classes.
    layers : list of int, optional
        All by default; negative ones count from the end.
    seed : int
        For the folds.

    Returns
    -------
    Scan
        ``table`` has a row for each label, layer and head, and ``best`` one for each label, with
        ``layer``, ``head``, ``score``, ``low`` and ``high``. There are also ``sentence``,
        ``warnings``, ``notes``, ``next_audit``, ``figure()``, ``probe()`` and ``save(folder)``.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import scan
    >>> Z = np.random.default_rng(0).normal(size=(300, 4, 8))
    >>> found = scan(Z, {"sign": Z[:, 2, 0] > 0, "size": Z[:, 1, 0]})
    >>> found.best["layer"].tolist()
    [2, 1]
    >>> found.best["audit"][0]
    "probebook.audit(Z, labels['sign'], layers=[2])"
    """
    settings = ScanSettings.parse({"task": task, "layers": layers, "seed": seed})
    columns = named_columns(labels)
    n = len(next(iter(columns.values()))[0])
    models: Mapping[Any, Any] = Z if isinstance(Z, Mapping) else {None: Z}
    keys = {None if key is None else str(key): key for key in models}
    if not keys or len(keys) < len(models):
        raise InputError("Z: there must be a model, and no two with the same name.")
    sources = [stored_source(name, models[key], n, settings.layers) for name, key in keys.items()]
    shared = unlabelled(sources[0].stored, groups, split)
    checked = {
        name: attempt(partial(labelled, shared, name, values), settings.task)
        for name, (values, _) in columns.items()
    }

    def audit_of(row: Row) -> str:
        model = f"Z[{keys.get(row['model'])!r}]" if isinstance(Z, Mapping) else "Z"
        return next_audit.as_call(row, model, columns[row["label"]][1], shared, settings)

    return run_scan(checked, lambda _: sources, audit_of, settings)


def scan_file(file: str | Path, **options: Any) -> Scan:
    """Scan the features, texts, words or images in a file or a folder, as the command does.

    Parameters
    ----------
    file : str or Path
        Anything that ``probebook audit`` reads.
    **options
        Those of ``probebook scan``, such as ``text``, ``group``, ``site`` and ``pooling``.
        ``label`` and ``model`` may be lists. With ``out_dir``, the scan is saved there.

    Returns
    -------
    Scan
        As from :func:`scan`, with each model's own numbers for its layers.

    Examples
    --------
    >>> import tempfile
    >>> import numpy as np
    >>> from probebook import scan_file
    >>> Z = np.random.default_rng(0).normal(size=(300, 4, 8))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     np.savez(f"{folder}/features.npz", Z=Z, a=Z[:, 3, 0] > 0, b=Z[:, 1, 0] > 0)
    ...     scan_file(f"{folder}/features.npz", label="a,b").best["layer"].tolist()
    [3, 1]
    """
    return scan_with(ScanSettings.parse({"file": file} | options))


def scan_with(settings: ScanSettings) -> Scan:
    """Scan the settings' file, and save the result if they name a folder."""
    if settings.out_dir:
        check_folder(settings.out_dir, [settings.file])
    labels = read_labels(settings)
    alone = dict(zip(labels, settings.single_labels(), strict=False))
    folders = next_audit.folders(labels, settings)

    def audit_of(row: Row) -> str:
        name = row["label"]
        examples = labels[name]
        assert isinstance(examples, Examples)
        return next_audit.as_command(row, alone.get(name), examples, settings, folders[name])

    found = run_scan(labels, partial(file_features, settings), audit_of, settings, progress=True)
    if settings.out_dir:
        found.save(settings.out_dir)
    return found
