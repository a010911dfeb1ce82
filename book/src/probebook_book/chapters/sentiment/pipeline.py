"""The runs behind the sentiment chapter: which are loaded, which are computed, and their union."""

from collections.abc import Iterator, Mapping

import pandas as pd

from probebook.storage.runs import Run, RunError, new_run
from probebook_book.chapters.sentiment.backbone import Backbone
from probebook_book.chapters.sentiment.other_texts import TransferReviews, other_texts
from probebook_book.chapters.sentiment.reviews import Reviews
from probebook_book.chapters.sentiment.settings import BOOK_SIZES, Part, SentimentSettings
from probebook_book.datasets.fetch import DataError


def curve_summary(settings: SentimentSettings, backbone: str, curve: pd.DataFrame) -> bytes:
    """The ``summary.md`` of one backbone's run."""
    title = f"# {settings.model} ({backbone}) on {settings.dataset}"
    return f"{title}\n\n{curve.to_markdown(index=False)}\n".encode()


class Sentiment:
    """One run for each backbone, joined in ``run``. The functions of ``steps`` fill them.

    The further random models are ``parts``: studies of their own, whose runs are joined here too.
    So is ``transfer``, whose test set is the other texts. It and the run ``finetuned`` are None
    unless they were asked for or are committed; ``lacking`` then tells of any data not to be had.
    """

    def __init__(self, settings: SentimentSettings, part: Part | None = None) -> None:
        self.settings, self.reviews = settings, Reviews(settings)
        seeds = {"pretrained": None} | {f"random-{seed}": seed for seed in settings.random_seeds}
        self.runs = {
            name: settings.open_run(settings.recorded_for(seed, part))
            for name, seed in seeds.items()
        }
        self.run = new_run(settings.chapter, settings.recorded())
        self.parts: dict[str, Sentiment] = {}
        self.lexical: Run | None = None
        self.backbones: dict[str, Backbone] = {}
        self.finetuned: Run | None = None
        self.transfer: Sentiment | None = None
        self.lacking: str | None = None
        if part in (None, "transfer"):
            self.lexical = settings.open_run(settings.recorded_for_baselines(part))
        if part is None:
            for each in ("layer0", "subsample"):
                if (changed := settings.for_part(each)).random_seeds:
                    self.parts[each] = Sentiment(changed, each)
            self._open_optional_runs()

    def _open_optional_runs(self) -> None:
        s = self.settings
        sizes = {name: getattr(s, name) or size for name, size in BOOK_SIZES.items()}
        sized = s.model_copy(update=sizes)
        recorded = sized.recorded_for_finetuning()
        if s.finetune_reviews or s.committed_run(recorded):
            self.finetuned = s.open_run(recorded)
        needed = [sized.recorded_for(seed, "transfer") for seed in (None, *s.random_seeds)]
        if s.transfer_reviews or all(s.committed_run(each) for each in needed):
            self.transfer = Sentiment(sized, "transfer")
            self.transfer.reviews = TransferReviews(sized, self.reviews, sized.transfer_reviews)
        optional = [self.finetuned, *(self.transfer.all_runs().values() if self.transfer else ())]
        if any(run and run.fresh for run in optional):
            try:
                other_texts(s.transfer_test, s.seed)
            except DataError as error:
                if s.profile != "quick":  # That profile also has to run without a network.
                    raise
                self.finetuned, self.transfer, self.lacking = None, None, str(error)

    def all_runs(self) -> dict[str, Run]:
        """Every run behind the chapter, by the name of its folder within the joined run."""
        runs = self.runs | ({"lexical": self.lexical} if self.lexical else {})
        studies = self.parts | ({"transfer": self.transfer} if self.transfer else {})
        for part, study in studies.items():
            runs |= {f"{part}/{name}": run for name, run in study.all_runs().items()}
        return runs | ({"finetuned": self.finetuned} if self.finetuned else {})

    def fresh(self, step: str) -> Iterator[Backbone]:
        """The backbones that have no committed run. The time spent on each goes to ``step``."""
        for name, run in self.runs.items():
            if run.fresh:
                if name not in self.backbones:
                    raise RunError(f"The step {step!r} needs features: run embed_reviews first.")
                with run.timed(step):
                    yield self.backbones[name]

    def joined(self, name: str) -> pd.DataFrame:
        """One table of all the backbones' runs, with the column ``backbone``."""
        tables = {backbone: run.table(name) for backbone, run in self.runs.items()}
        table = pd.concat(tables, names=["backbone"]).copy()
        return table.reset_index(0).reset_index(drop=True)

    def keep_curve(self, curve: pd.DataFrame) -> None:
        """Give each backbone's run its rows of the layer curve."""
        for name, run in self.runs.items():
            own = run.put_table("layer_accuracy.csv", curve[curve["backbone"] == name])
            run.files["summary.md"] = curve_summary(self.settings, name, own)

    def gather(self, tables: Mapping[str, pd.DataFrame | None]) -> None:
        """Nest all runs in ``run``, and give it ``NAME.csv`` for each table that is not None."""
        for name, table in tables.items():
            if table is not None:
                self.run.put_table(f"{name}.csv", table)
        for name, run in self.all_runs().items():
            self.run.files |= {f"{name}/{file}": data for file, data in run.contents().items()}
            for step, seconds in run.config["seconds"].items():
                self.run.config["seconds"][f"{name}/{step}"] = seconds
