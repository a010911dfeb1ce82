"""A finished audit: its verdict, and the evidence beside it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probebook.auditing import monitor, predictions, transfer, verdicts, warnings, wording
from probebook.auditing.controls import baselines, evidence
from probebook.auditing.controls.baselines import Baseline
from probebook.auditing.controls.reach import Reach
from probebook.auditing.features.layers import Material
from probebook.auditing.fitting.crossfit import OVERALL, CrossFit, Layer
from probebook.auditing.fitting.mean_difference import KEPT, kept_kind
from probebook.auditing.fitting.refit import Kept, keep_probes
from probebook.auditing.fitting.workers import Workers
from probebook.auditing.kept.held_out import kept_scores, kept_sentence
from probebook.auditing.kept.probe_files import check_layer, put_probes
from probebook.auditing.kept.training_set import put_training_set
from probebook.auditing.probe import Layout, Probe, flagged_code
from probebook.auditing.report import paper
from probebook.auditing.report.files import Findings, add_files
from probebook.auditing.settings import AuditSettings
from probebook.auditing.splits.folds import Plan
from probebook.auditing.transfer import Transfer
from probebook.inputs.examples import Examples
from probebook.inputs.places import shown
from probebook.storage.runs import (
    Run,
    check_destination,
    check_inputs_stay,
    check_replaceable,
    save_run,
)


@dataclass(frozen=True)
class Records:
    """What an audit's steps leave behind. They call a layer by its place among the chosen ones.

    ``regrouped`` says that the repair of the ``plan`` formed groups of its own. The verdict rests
    on ``fits``, and ``every`` also has the heads of the kept probe, if that is of another kind.
    """

    run: Run
    settings: AuditSettings
    workers: Workers
    examples: Examples
    material: Material
    plan: Plan
    regrouped: bool
    fits: CrossFit
    every: CrossFit
    verdicts: pd.DataFrame
    reach: Reach | None
    transfers: dict[str, Transfer]


class Audit:
    """A verdict, and the tables behind it. What it does not need is computed when first asked for.

    :func:`audit` and :func:`audit_file` make one from the ``records`` of their steps. ``Z`` holds
    the audited ``layers``. Results call a layer by its number, and ``fits`` by its place in ``Z``.

    Examples
    --------
    >>> import numpy as np
    >>> from probebook import Audit, audit
    >>> Z = np.random.default_rng(0).normal(size=(200, 3))
    >>> result = audit(Z, Z[:, 0] > 0)
    >>> isinstance(result, Audit), result.layers
    (True, [0])
    """

    def __init__(self, records: Records) -> None:
        self._records, material = records, records.material
        self.run, self.settings, self.examples = records.run, records.settings, records.examples
        self.Z, self.layers = material.Z, material.layers
        self.plan, self.fits = records.plan, records.fits
        self.recipe = material.encoder.recipe if material.encoder else None
        self.notes = [*self.examples.notes, *self.plan.notes, *material.notes]
        for name, each in records.transfers.items():
            self.notes += self._naming(name, each.test.notes)

    def __repr__(self) -> str:
        """The warnings only if they are known, since finding them may fit a baseline."""
        parts = [f"{self.verdict}.", self.sentence]
        parts += filter(None, [self.kept_sentence, self.transfer_sentence])
        if "warnings" in vars(self):
            parts += [f"Warning. {warning}" for warning in self.warnings]
        else:
            parts.append(
                "It is not yet checked for warnings: read .warnings before you rely on it."
            )
        return f"<Audit: {' '.join(parts)}>"

    # The verdict

    @cached_property
    def verdicts(self) -> pd.DataFrame:
        """Both heads' scores, p-values, the gap and the verdict, overall and for each layer."""
        return self._numbered(self._records.verdicts)

    @property
    def verdict(self) -> str:
        """``"linear"``, ``"nonlinear"``, ``"not_detected"`` or ``"inconclusive"``."""
        return self.verdicts["verdict"].iloc[0]

    @property
    def reach(self) -> int | None:
        """Within how many principal components the heads find a planted interaction.

        It is measured for a claim of absence, ``linear`` or ``not_detected``, and else ``None``.
        At 0 they found none, and the claim is withdrawn as ``inconclusive``.
        """
        return None if self._records.reach is None else self._records.reach.found

    @property
    def best_layer(self) -> int:
        """The layer at which validation data showed the label best."""
        return self.layers[self.fits.best_layer(self._leading_kind)]

    @cached_property
    def sentence(self) -> str:
        """The verdict in plain words, with its numbers and any nonlinear layer or target."""
        rows, margin = self.verdicts.to_dict("records"), self.settings.margin
        if self.plan.flaws:
            return wording.flawed_sentence(rows[0], self.plan.flaws)
        best = rows[1 + self.layers.index(self.best_layer)] if len(self.layers) > 1 else None
        targets = verdicts.nonlinear_targets(self.fits, self.plan, margin)
        exceptions = wording.nonlinear_layers(rows, margin)
        exceptions += wording.nonlinear_targets(targets, self.examples.target_names or (), margin)
        if reach := self._records.reach:
            reach = replace(reach, layer=self.layers[reach.layer])
        return wording.sentence(rows[0], margin, best, reach, exceptions)

    @cached_property
    def warnings(self) -> list[str]:
        """What makes the verdict doubtful, and what to do about it. Clean data has none."""
        plan, fits, found = self.plan, self.fits, list(self.plan.flaws)
        lexical = {name: each.answers for name, each in self._lexical.items()}
        with self.run.timed("warnings"):
            found += warnings.below_chance(plan, self.verdicts, lexical, self.examples)
        if plan.targets is not None:
            predicted = fits.answers(plan, OVERALL, "linear")
            found += warnings.heavy_tails(plan.targets[plan.scored], predicted)
        for name, second in self._records.transfers.items():
            kind, table = self._leading_kind, self._numbered(second.table)
            best = fits.best_layer(kind)
            both = np.concatenate([self.Z[:, best], second.Z[:, best]])
            found += self._naming(name, transfer.transfer_warnings(second.test, table, both, kind))
        return [*found, *self.examples.warnings]

    @cached_property
    def transfer(self) -> pd.DataFrame | None:
        """By ``test_set`` and head: the ``held_out`` score, ``test`` score and ``drop``."""
        transfers = self._records.transfers.items()
        return transfer.joined({name: self._numbered(each.table) for name, each in transfers})

    @property
    def transfer_sentences(self) -> dict[str, str]:
        """By the name of each test set: what becomes of the head that the verdict rests on."""
        how = self.settings.margin, self._leading_kind, bool(self.plan.flaws)
        transfers = self._records.transfers.items()
        return {name: transfer.sentence(each.table, *how) for name, each in transfers}

    @property
    def transfer_sentence(self) -> str | None:
        """That sentence, if there is a test set. Of several, each follows its name on a line."""
        if len(said := self.transfer_sentences) > 1:
            return "\n".join(f"{shown(name)}: {each}" for name, each in said.items())
        return next(iter(said.values()), None)

    # The evidence beside it

    @cached_property
    def code_lengths(self) -> pd.DataFrame | None:
        """For classes: each layer's calibrated code length and within-between ratio."""
        if self.settings.continuous:
            return None
        seed, workers = self.settings.seed, self._records.workers
        with self.run.timed("code_length"):
            return self._numbered(evidence.code_lengths(self.Z, self.plan, seed, workers))

    @cached_property
    def set_sizes(self) -> pd.DataFrame | None:
        """For classes: the mean size and the coverage of each head's 90% conformal sets."""
        if self.settings.continuous:
            return None
        return self._numbered(evidence.set_sizes(self.fits, self.plan, self.settings.seed))

    @cached_property
    def selectivity(self) -> pd.DataFrame | None:
        """For classes: real against control tasks, if there are types or groups, and they recur."""
        types, seed, workers = self.examples.control, self.settings.seed, self._records.workers
        if self.settings.continuous or (types is None and self.examples.groups is None):
            return None
        with self.run.timed("selectivity"):
            found = evidence.selectivities(self.Z, self.plan, self.fits, types, seed, workers)
        return None if found is None else self._numbered(found)

    @cached_property
    def baselines(self) -> pd.DataFrame | None:
        """If a model was run: what needs no trained one, and the linear probe's gain over it."""
        return baselines.baseline_table(self._baselines) if self._baselines else None

    @cached_property
    def _baselines(self) -> dict[str, Baseline]:
        material, seed, workers = self._records.material, self.settings.seed, self._records.workers
        if material.encoder is None:
            return {}
        with self.run.timed("baselines"):
            untrained = baselines.random_model(material, self.examples, self.plan, seed, workers)
        return {"random_weights": untrained} | self._lexical

    @cached_property
    def _lexical(self) -> dict[str, Baseline]:
        if (encoder := self._records.material.encoder) is None:
            return {}
        with self.run.timed("lexical"):
            return baselines.lexical(encoder, self.examples, self.plan, self.fits)

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """A row for each test example, with each head's answer and score."""
        outputs = self._named(self._records.every.outputs)
        others = baselines.answers_of(self._baselines)
        return predictions.prediction_table(self.examples, self.plan, outputs, others)

    @cached_property
    def transfer_predictions(self) -> pd.DataFrame | None:
        """The same for the examples of each ``test_set``, if there are any."""
        tables = {}
        for name, each in self._records.transfers.items():
            test, outputs = each.test, self._named(each.outputs)
            tables[name] = predictions.prediction_table(
                test.examples, test.plan, outputs, {}, test.first
            )
        return transfer.joined(tables)

    # The probes that are kept

    def probe(self, layer: int | None = None) -> Probe:
        """The kept probe of a layer, by default the best on validation data, for any verdict.

        It is fitted on all training rows, and a tuned one has the setting of the fold that agrees
        most with the others. The test part of your own split never fits it.
        """
        if layer is None:
            layer = self.layers[self._records.every.best_layer(self._kept_kind)]
        layer = check_layer(layer, self._layout)
        return Probe(layer, *self._kept[layer].head.direction(), self._layout, self.settings.device)

    @cached_property
    def kept_probes(self) -> pd.DataFrame:
        """The kind and setting of each layer's ``probe``, and the cosines between its folds.

        A difference of means also has its own ``held_out`` score and AUROC here.
        """
        table = pd.DataFrame({"layer": layer} | kept.row() for layer, kept in self._kept.items())
        if self._kept_kind != KEPT:
            return table
        return table.join(self._kept_scores[1:].drop(columns="layer").reset_index(drop=True))

    @property
    def kept_sentence(self) -> str | None:
        """What the kept probe is and how well it does, unless it is the verdict's linear probe."""
        if self._kept_kind != KEPT:
            return None
        overall = self._kept_scores.to_dict("records")[0]
        return kept_sentence(overall, self.settings.probe, len(self.layers) > 1)

    @cached_property
    def monitor(self) -> pd.DataFrame | None:
        """For two classes, or one to ``flag``: each head's ``auroc``, and ``recall`` at ``fpr``."""
        classes = None if self.settings.continuous else self.plan.classes
        if (code := flagged_code(classes, self.settings.flag)) is None:
            return None
        table = monitor.monitor_table(self._records.every, self.plan, code, self.settings.fpr)
        return None if table is None else self._numbered(table)

    @property
    def monitor_sentence(self) -> str | None:
        """The overall row of ``monitor`` for the kind of probe that is kept, in words."""
        if self.monitor is None:
            return None
        (row,) = transfer.overall_row(self.monitor, self._kept_kind).to_dict("records")
        return monitor.sentence(row, bool(self.plan.flaws), self.settings.flag is not None)

    @cached_property
    def directions(self) -> pd.DataFrame | None:
        """The weights of ``probe`` wherever the verdict is ``linear``.

        A row has ``layer``, ``class`` (or ``target``) and ``intercept``, then a weight for each
        feature. Two classes share one row, whose score is positive for the class that it names.
        """
        linear = self.verdicts.query("verdict == 'linear'")["layer"]
        layers = {self.probe().layer if each == OVERALL else each for each in linear}
        tables = [self.probe(layer).weights() for layer in sorted(layers)]
        return pd.concat(tables, ignore_index=True) if tables else None

    @cached_property
    def _kept(self) -> dict[int, Kept]:
        with self.run.timed("refit"):
            kept = keep_probes(self.Z, self.plan, self._records.every, self._records.workers)
        return dict(zip(self.layers, kept, strict=True))

    @cached_property
    def _kept_scores(self) -> pd.DataFrame:
        return kept_scores(self._records.every, self.plan)

    @property
    def _kept_kind(self) -> str:
        return kept_kind(self._records.every)

    @cached_property
    def _layout(self) -> Layout:
        examples = self.examples
        return Layout(
            self.layers,
            self._records.material.layer_count,
            None if examples.target_names else self.plan.classes.tolist(),
            list(examples.target_names) if examples.target_names else None,
            list(examples.feature_names) if examples.feature_names else None,
            examples.roles,
            self.recipe,
            list(examples.layer_names) if examples.layer_names else None,
            self.settings.flag,
            self.settings.fpr,
        )

    # The report

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Every table that applies, by the name of its file."""
        names = "verdicts code_lengths set_sizes selectivity baselines directions predictions"
        names += " kept_probes monitor transfer transfer_predictions"
        tables: dict[str, Any] = {name: getattr(self, name) for name in names.split()}
        choices = self._numbered(self.fits.choices())
        kept = choices["fold"] == choices["layer"].map(lambda layer: self._kept[layer].fold)
        tables["choices"] = choices.assign(kept=kept & (choices["kind"] == self._kept_kind))
        return {name: table for name, table in tables.items() if table is not None}

    @property
    def method(self) -> list[str]:
        """Sentences on how the data was split, and on what was approximated."""
        grouped = self.examples.groups is not None
        return wording.method(self.plan, grouped, self._records.regrouped)

    @property
    def methods_paragraph(self) -> str:
        """How this audit was done, ready for a paper."""
        return paper.as_prose(self._paragraph)

    def save(self, folder: str | Path) -> None:
        """Write the report, tables, figures and probes to a new folder, or over an audit."""
        folder, settings = Path(folder).expanduser(), self.settings
        check_replaceable(folder, settings.chapter)
        check_inputs_stay(folder, settings.inputs)
        check_destination(folder)
        findings = Findings(
            self.verdict,
            self.sentence,
            self.best_layer,
            self.notes,
            self.method,
            self.tables,
            self.reach,
            self.warnings,
            self.transfer_sentences,
            self.kept_sentence,
            self.monitor_sentence,
            self._kept_kind,
            self._paragraph,
        )
        add_files(self.run, findings, self.examples, settings)
        put_probes(self.run, [self.probe(layer) for layer in self.layers], self.probe().layer)
        # The examples hold the chosen layers alone.
        put_training_set(self.run, self.examples, self.plan, list(range(len(self.layers))))
        save_run(self.run, folder)

    @property
    def _paragraph(self) -> str:
        config, tables, regrouped = self.run.config, self.tables, self._records.regrouped
        return paper.methods(
            config, self.plan, self.recipe, self.layers, tables, self.reach, regrouped
        )

    @property
    def _leading_kind(self) -> str:
        return wording.leading_kind(self.verdicts.to_dict("records")[0])

    def _naming(self, test_set: str, remarks: list[str]) -> list[str]:
        """Of several test sets, a note or a warning says which it is about."""
        if len(self._records.transfers) == 1:
            return remarks
        return [f"{remark} That test set is {shown(test_set)}." for remark in remarks]

    def _number(self, place: Layer) -> Layer:
        return place if isinstance(place, str) else self.layers[place]

    def _numbered(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(layer=table["layer"].map(self._number))

    def _named(self, outputs: Mapping[tuple[Layer, str], np.ndarray]) -> dict[str, np.ndarray]:
        return {predictions.probe_name(self._number(at), k): v for (at, k), v in outputs.items()}
