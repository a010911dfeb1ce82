"""The chapter's tables, from a run's records. Every interval takes sentences as its units."""

from dataclasses import asdict
from functools import cached_property

import numpy as np
import pandas as pd

from probebook.metrics.control import selectivity_interval
from probebook.metrics.intervals import Estimate, bootstrap_mean
from probebook.metrics.paired import PairedTest, paired_test
from probebook.metrics.rulings import ruling
from probebook.probes.selection import first_best
from probebook.storage.runs import Run
from probebook_book.chapters.words import records
from probebook_book.chapters.words.corpus import FEWEST_SENTENCES

DRAWS = 2000
MARGIN_BITS = 0.02  # A smaller gain in conditional probing may come from tuning alone.


class Evidence:
    """Each table is computed when it is first asked for, and needs only its own step's records."""

    def __init__(self, run: Run) -> None:
        self.run, self.seed = run, run.config["settings"]["seed"]
        self.layers: list[int] = run.config["model"]["layers"]
        self.words, self.correct = run.table(records.WORDS), records.correct(run)
        self.sentence = self.words["sentence"].to_numpy()

    def best_layer(self, among: list[int] | None = None) -> int:
        """The pretrained model's most accurate layer on the development words."""
        tuning = self.run.table(records.TUNING).query("backbone == 'pretrained' and chosen")
        scores = tuning.set_index("layer")["validation_accuracy"]
        return first_best(scores[among or self.layers].to_dict())

    @cached_property
    def subsets(self) -> dict[str, np.ndarray]:
        """All test words, the unseen and the ambiguous ones, if they span enough sentences."""
        marked = {name: self.words[name].to_numpy() == 1 for name in ("unseen", "ambiguous")}
        return {
            name: rows
            for name, rows in ({"all": np.ones(len(self.words), bool)} | marked).items()
            if len(set(self.sentence[rows])) >= FEWEST_SENTENCES
        }

    @cached_property
    def accuracy(self) -> pd.DataFrame:
        """Of each linear probe, and of the most frequent tag, on each of the ``subsets``."""
        probes = {records.name_of(*cell): cell for cell in records.cells(self.run)}
        return pd.DataFrame(
            {"backbone": backbone, "layer": layer, "words": subset, "count": rows.sum()}
            | asdict(self._mean(self.correct[name][rows], self.sentence[rows]))
            for name, (backbone, layer) in ({"most_frequent": ("none", 0)} | probes).items()
            for subset, rows in self.subsets.items()
        )

    def gain(self, probe: str, baseline: str, subset: str = "all") -> PairedTest:
        """Of one column of the predictions over another."""
        rows = self.subsets[subset]
        hits = self.correct[rows]
        return paired_test(hits[probe], hits[baseline], self.sentence[rows])

    @cached_property
    def gains(self) -> pd.DataFrame:
        """The best layer against the most frequent tag, layer 0 and the random model."""
        best = self.best_layer()
        baselines = ("most_frequent", "pretrained.layer0", records.name_of("random", best))
        probe = records.name_of("pretrained", best)
        return pd.DataFrame(
            {"probe": probe, "baseline": baseline, "words": subset}
            | asdict(self.gain(probe, baseline, subset))
            for baseline in baselines
            if baseline != probe
            for subset in self.subsets
        )

    @cached_property
    def hits(self) -> dict[tuple[str, int, str], np.ndarray]:
        """Of the real task and then each control task, by backbone, layer and probe."""
        return records.control_hits(self.run)

    @cached_property
    def selectivity(self) -> pd.DataFrame:
        """Of each probe at each layer, with the two accuracies of which it is the difference."""
        return pd.DataFrame(
            {"backbone": backbone, "layer": layer, "probe": probe}
            | {"real": hits[0].mean(), "control": hits[1:].mean()}
            | asdict(selectivity_interval(hits, self.sentence, seed=self.seed))
            for (backbone, layer, probe), hits in self.hits.items()
        )

    def more_selective(
        self, first: tuple[int, str], second: tuple[int, str], level: float = 0.95
    ) -> Estimate:
        """One pretrained layer and probe over another, on the control tasks that both have met."""
        ours, theirs = (self.hits["pretrained", *each] for each in (first, second))
        shared = min(len(ours), len(theirs))
        return selectivity_interval(
            ours[:shared] - theirs[:shared], self.sentence, level, self.seed
        )

    @cached_property
    def rivals(self) -> pd.DataFrame:
        """Each other layer's selectivity minus that of the most accurate, for the linear probe.

        The intervals hold for all layers at once, by Bonferroni's correction.
        """
        best, level = self.best_layer(), 1 - 0.05 / (len(self.layers) - 1)
        leads = {
            layer: self.more_selective((layer, "linear"), (best, "linear"), level)
            for layer in self.layers
            if layer != best
        }
        return pd.DataFrame(
            {"layer": layer, **asdict(lead), "ruling": ruling(lead)}
            for layer, lead in leads.items()
        )

    @cached_property
    def codes(self) -> pd.DataFrame:
        """The code lengths, in bits for each word."""
        table, count = self.run.table(records.CODE_LENGTHS), self.run.config["data"]["sample"]
        names = {"bits": "value", "bits_low": "low", "bits_high": "high", "baseline_bits": "plain"}
        each = (table[list(names)] / count).rename(columns=names)
        return table[["backbone", "layer", "probe", "task", "compression"]].join(each)

    @cached_property
    def conditional(self) -> pd.DataFrame:
        """The bits for each word that a layer saves, given layer 0."""
        saved, sizes = self.run.table(records.SAVED_BITS), np.bincount(self.sentence)
        rows = []
        for row in self.run.table(records.LOG_LOSSES).to_dict("records"):
            by_sentence = saved[records.name_of(row["backbone"], row["layer"])].to_numpy()
            gain = self._mean((by_sentence / sizes)[self.sentence], self.sentence)
            beyond = ruling((gain.low - MARGIN_BITS, gain.high - MARGIN_BITS))
            rows.append(row | asdict(gain) | {"adds": beyond == "better"})
        return pd.DataFrame(rows)

    def _mean(self, values: np.ndarray, sentence: np.ndarray) -> Estimate:
        return bootstrap_mean(values, sentence, draws=DRAWS, seed=self.seed)
