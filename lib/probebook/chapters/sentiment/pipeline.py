"""The runs behind the sentiment chapter: which are loaded, which are computed, and their union."""

from collections.abc import Iterator, Mapping

import pandas as pd

from probebook.chapters.sentiment.backbone import Backbone
from probebook.chapters.sentiment.reviews import Reviews
from probebook.chapters.sentiment.settings import Part, SentimentSettings
from probebook.storage.runs import Run, RunError, new_run


def curve_summary(settings: SentimentSettings, backbone: str, curve: pd.DataFrame) -> bytes:
    """The ``summary.md`` of one backbone's run."""
    title = f"# {settings.model} ({backbone}) on {settings.dataset}"
    return f"{title}\n\n{curve.to_markdown(index=False)}\n".encode()


class Sentiment:
    """One run for each backbone, joined in ``run``. The functions of ``steps`` fill them.

    The further random models are ``parts``: studies of their own, whose runs are joined here too.
    """

    def __init__(self, settings: SentimentSettings, part: Part | None = None) -> None:
        self.settings, self.reviews = settings, Reviews(settings)
        seeds = {"pretrained": None} | {f"random-{seed}": seed for seed in settings.random_seeds}
        self.runs = {
            name: settings.open_run(settings.recorded_for(seed, part), settings.redo)
            for name, seed in seeds.items()
        }
        self.run = new_run(settings.chapter, settings.recorded())
        self.parts: dict[str, Sentiment] = {}
        self.lexical: Run | None = None
        self.backbones: dict[str, Backbone] = {}
        if part is None:
            self.lexical = settings.open_run(settings.recorded_for_baselines(), settings.redo)
            for each in ("layer0", "subsample"):
                if (changed := settings.for_part(each)).random_seeds:
                    self.parts[each] = Sentiment(changed, each)

    def all_runs(self) -> dict[str, Run]:
        """Every run behind the chapter, by the name of its folder within the joined run."""
        runs = self.runs | ({"lexical": self.lexical} if self.lexical else {})
        for part, study in self.parts.items():
            runs |= {f"{part}/{name}": run for name, run in study.runs.items()}
        return runs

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
