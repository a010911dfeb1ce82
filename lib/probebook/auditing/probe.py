"""An audit's linear probe, apart from the audit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from probebook import checks
from probebook.auditing.features.recipe import raw_inputs
from probebook.auditing.ranking import log_odds
from probebook.auditing.scores import new_scorer
from probebook.backbones.conversations import as_conversation
from probebook.backbones.recipe import SPANS, Recipe, first_layer
from probebook.inputs import arrays
from probebook.inputs.examples import Examples
from probebook.inputs.labels import check_texts, tidy_text
from probebook.inputs.places import InputError, Place, listed, shown
from probebook.inputs.spans import check_spans
from probebook.inputs.stacks import Stack
from probebook.metrics.intervals import Estimate
from probebook.metrics.monitoring import recall_at_fpr

if TYPE_CHECKING:
    from probebook.auditing.features.encoder import Encoder

# The most texts on a page of coloured tokens.
PAGE_ROWS = 500


@dataclass(frozen=True)
class Evaluation(Estimate):
    """A probe's ``value`` on labelled examples, with its 95% interval from ``low`` to ``high``.

    The ``metric`` is ``"balanced accuracy"`` or ``"R²"``, and ``chance`` is the score of guessing.
    ``below_chance`` says that the probe inverts. For classes there is the plain ``accuracy`` too,
    and the ``auroc`` with its own interval: of several, each one's against the rest, averaged. An
    AUROC far below 0.5 counts as inverting, whatever the accuracy. With two classes, or with one
    to ``flag``, ``recall`` is the share of that class that is caught at the false-positive rate
    ``fpr``, as :func:`~probebook.recall_at_fpr` gives it.

    If all examples have one class, the ``metric`` is its ``"recall"``. A probe that always gives
    that class has a recall of 1, so this shows neither that a probe works nor that it inverts.
    """

    metric: str
    chance: float
    below_chance: bool
    accuracy: float | None
    auroc: Estimate | None = None
    recall: Estimate | None = None
    flag: Any = None
    fpr: float | None = None

    def __str__(self) -> str:
        return format(self)

    def __float__(self) -> float:
        return self.value

    def __format__(self, spec: str) -> str:
        return super().__format__(spec or (".3f" if self.accuracy is None else ".1%"))


@dataclass(frozen=True)
class Threshold:
    """Log-odds of the class ``flag`` that are above ``value`` are flagged.

    With 95% confidence, that is at most the share ``fpr`` of new examples like the so many benign
    ``examples`` that set it. If those had ``groups``, it is their number. ``notes`` say what was
    left out, and what could not be checked.
    """

    value: float
    flag: Any
    fpr: float
    examples: int
    groups: int | None
    notes: list[str] = field(default_factory=list, compare=False)

    def __str__(self) -> str:
        units = "as independent" if self.groups is None else f"in {self.groups:,} groups"
        return (
            f"An example is flagged if its log-odds of the class {shown(self.flag)} are above "
            f"{self.value:.4g}. That was set on {self.examples:,} benign examples, taken {units}. "
            f"With 95% confidence it flags at most {100 * self.fpr:g}% of new ones like them."
        )


@dataclass(frozen=True)
class Layout:
    """What an audit's probes read and answer.

    Of the input's ``layer_count`` layers, the audit saw ``layers``. There are either ``classes`` or
    the names of continuous ``targets``. ``columns`` are the file's, by role. ``flag`` and ``fpr``
    are the audit's settings.
    """

    layers: list[int]
    layer_count: int
    classes: list[Any] | None
    targets: list[str] | None
    feature_names: list[str] | None
    columns: dict[str, str]
    recipe: Recipe | None
    layer_names: list[str] | None = None
    flag: str | None = None
    fpr: float = 0.01


@dataclass(frozen=True, eq=False)
class Probe:
    """A linear probe of one ``layer``: the scores are ``z @ coef.T + intercept``.

    It takes features (n, d) of that layer, or (n, layers, d) as the audit got them, or a dict of
    layers by their names or numbers. If the audit ran a model, it also takes what the model reads:
    texts, conversations, images, or sentences as lists of words. If the audit read spans, each
    method needs ``spans``: a (start, end) for each text.

    It has a ``threshold`` if :func:`~probebook.set_threshold` gave it one.
    """

    layer: int
    coef: np.ndarray = field(repr=False)
    intercept: np.ndarray = field(repr=False)
    layout: Layout = field(repr=False)
    device: str = field(default="auto", repr=False)
    threshold: Threshold | None = field(default=None, repr=False)

    @property
    def classes(self) -> np.ndarray | None:
        """The labels, in the order of ``predict_proba``; ``None`` for continuous targets."""
        return None if self.layout.classes is None else np.array(self.layout.classes)

    @property
    def recipe(self) -> Recipe | None:
        """The ``model``, ``revision``, ``pooling`` and ``max_length``, if the audit ran a model."""
        return self.layout.recipe

    def decision_function(self, X: Any, *, spans: Any = None) -> np.ndarray:
        """Scores (n, classes) or targets (n, k). Of two classes, (n,) in favour of the second."""
        scores = self._scores(X, spans)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any, *, spans: Any = None) -> np.ndarray:
        """Labels (n,), or continuous targets: (n,) for one, and else (n, k)."""
        if self.classes is None:
            return self.decision_function(X, spans=spans)
        return self.classes[self._logits(X, spans).argmax(axis=1)]

    def predict_proba(self, X: Any, *, spans: Any = None) -> np.ndarray:
        """Probabilities (n, classes), as if all classes were equally common."""
        if self.classes is None:
            raise ValueError("A probe of continuous targets has no probabilities; use predict.")
        return softmax(self._logits(X, spans), axis=1)

    def flag_scores(self, X: Any, flag: Any = None, *, spans: Any = None) -> np.ndarray:
        """The log-odds (n,) of the class ``flag``.

        By default that is the threshold's class, or else the audit's, or else the later of two.
        """
        code = (self.layout.classes or []).index(self.class_to_flag(flag))
        return log_odds(self._logits(X, spans).astype(float))[:, code]

    def flagged(self, X: Any, *, spans: Any = None) -> np.ndarray:
        """For each example, whether its ``flag_scores`` are above the ``threshold``."""
        if self.threshold is None:
            raise ValueError("The probe has no threshold; set_threshold gives it one.")
        return self.flag_scores(X, spans=spans) > self.threshold.value

    def token_page(
        self, X: Any, flag: Any = None, *, spans: Any = None, among: int | None = None
    ) -> str:
        """A page of HTML with up to 500 texts, each token coloured by its ``flag_scores``.

        If they are the highest scores ``among`` a larger number of texts, the page says so.
        """
        from probebook.auditing import token_page

        flag, examples = self.class_to_flag(flag), self.examples(X, spans)
        if examples.texts is None:
            raise InputError("Only the tokens of texts and conversations can be coloured.")
        if len(examples.texts) > PAGE_ROWS:
            raise InputError(f"A page holds {PAGE_ROWS} texts, not {len(examples.texts):,}.")
        threshold = self.threshold if self.threshold and self.threshold.flag == flag else None
        return token_page.render(
            examples,
            self._encoder,
            self.layer,
            lambda X: self.flag_scores(X, flag),
            flag=flag,
            threshold=threshold,
            among=among,
        )

    def evaluate(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        spans: Any = None,
        fpr: float | None = None,
        flag: Any = None,
    ) -> Evaluation:
        """Balanced accuracy and AUROC, or R². Intervals take each of the ``groups`` as one unit.

        The probe cannot know which examples it was fitted on, so give it new ones. Examples of one
        class give that class's recall. ``fpr`` and ``flag`` are for the evaluation's ``recall``,
        and are by default those of the threshold, or else of the audit.
        """
        code, fpr = flagged_code(self.classes, self.named_flag(flag)), self.rate(fpr)
        if self.classes is None:
            scores = answers = self._scores(X, spans)
            truth = self._targets(y)
        else:
            logits = self._logits(X, spans).astype(float)
            scores, answers = log_odds(logits), logits.argmax(axis=1)
            truth = class_codes(arrays.column(y, Place("y")).values, self.classes, Place("y"))
        checks.same_length(X=answers, y=truth)
        units = np.arange(len(truth)) if groups is None else checks.vector(groups, "groups")
        checks.same_length(y=truth, groups=units)
        if len(set(units)) < 2:
            raise InputError("A score needs at least two examples, and two groups if it has any.")
        scorer = new_scorer(truth, units, classes=scores.shape[1])
        found, area = scorer.score(answers), scorer.auroc(scores)
        evaluation = Evaluation(
            float(found.value),
            float(found.low),
            float(found.high),
            "recall" if scorer.one_class else scorer.metric.name,
            scorer.chance(answers),
            scorer.inverts(answers, area),
            scorer.plain(answers),
            area,
        )
        if code is None or len(set(positive := truth == code)) < 2:
            return evaluation
        recall = recall_at_fpr(scores[:, code], positive, fpr, units)
        return replace(evaluation, recall=recall, flag=self.class_to_flag(flag), fpr=fpr)

    def class_to_flag(self, flag: Any = None) -> Any:
        """The class that ``flag`` names, or the one that is flagged by default."""
        if self.layout.classes is None:
            raise InputError("The probe predicts continuous targets, so it has no class to flag.")
        if (code := flagged_code(self.classes, self.named_flag(flag))) is None:
            raise InputError(
                f"Name the class to flag with --flag (in Python, flag=): one of "
                f"{listed(self.layout.classes)}."
            )
        return self.layout.classes[code]

    def rate(self, fpr: float | None = None) -> float:
        """The false-positive rate ``fpr``, or else the threshold's, or else the audit's."""
        if fpr is None:
            return (self.threshold or self.layout).fpr
        if not 0 < fpr < 1:
            raise InputError(f"fpr must lie between 0 and 1, as 0.01 for 1%, and not be {fpr:g}.")
        return float(fpr)

    def weights(self) -> pd.DataFrame:
        """A row for each score: its ``class`` or ``target``, its ``intercept`` and its weights."""
        layout, names = self.layout, self.layout.feature_names or range(self.coef.shape[1])
        if self.classes is None:
            answers: dict[str, Any] = {"target": layout.targets}
        else:
            answers = {"class": self.classes[-len(self.coef) :]}
        about = pd.DataFrame({"layer": self.layer} | answers | {"intercept": self.intercept})
        weights = pd.DataFrame(self.coef, columns=[f"weight.{name}" for name in names])
        return pd.concat([about, weights], axis=1)

    def examples(self, X: Any, spans: Any = None) -> Examples:
        """``X`` checked, and with its texts tidied as those of a file are."""
        if isinstance(X, Examples):
            return X
        of_spans = self.recipe is not None and self.recipe.tokens == SPANS
        X = list(X) if isinstance(X, Iterator) else X
        raw = _is_raw(X, self.recipe)
        if spans is not None and not (raw and of_spans):
            raise InputError("spans go with the texts of a probe that was fitted on spans.")
        if not raw:
            Z = arrays.features(by_name(X, self.layout.feature_names), Place("X"))
            return _unlabelled(len(Z), Z=self.audited_layers(Z))
        inputs = list(X)
        if (reads := self._known_recipe().reads) == "images":
            return _unlabelled(len(inputs), images=inputs)
        if reads == "words":
            return _unlabelled(sum(map(len, inputs)), sentences=inputs)
        if spans is None and of_spans:
            raise InputError("The probe reads a span of each text, so it needs spans=.")
        return _texts(inputs, spans)

    def audited_layers(self, Z: Any) -> Any:
        """Named layers in the audit's order. Names that are not the audit's go by position."""
        given = list(Z.names or ()) if isinstance(Z, Stack) else []
        names = self.layout.layer_names or list(map(str, range(self.layout.layer_count)))
        numbered_otherwise = self.layout.layer_names is None and not set(given) <= set(names)
        if given == names or set(given).isdisjoint(names) or numbered_otherwise:
            return Z
        audited = [names[layer] for layer in self.layout.layers]
        return Z.named(audited if set(audited) <= set(given) else [names[self.layer]])

    def features(self, X: Any, *, spans: Any = None) -> np.ndarray:
        """The features (n, d) that the probe reads from ``X``."""
        if isinstance(X, Examples) and X.Z is not None:
            X = X.Z
        if (examples := self.examples(X, spans)).Z is None:
            return self._encoded(examples)
        Z, width = examples.Z, self.coef.shape[1]
        first = first_layer(self.recipe.site) if self.recipe else 0
        if Z.shape[2] != width:
            raise InputError(f"The probe reads {width} features, but was given {Z.shape[2]}.")
        if Z.shape[1] == self.layout.layer_count - first:
            return Z[:, self.layer - first]
        if Z.shape[1] == len(self.layout.layers):
            return Z[:, self.layout.layers.index(self.layer)]
        if Z.shape[1] == 1:
            return Z[:, 0]
        raise InputError(
            f"The probe reads layer {self.layer} of {self.layout.layer_count - first}, but was "
            f"given {Z.shape[1]} layers. Give all of them, or that layer alone."
        )

    def named_flag(self, flag: Any) -> Any:
        """``flag``, or else the threshold's class, or else the audit's, if that named one."""
        return (self.threshold or self.layout).flag if flag is None else flag

    def _known_recipe(self) -> Recipe:
        if self.recipe is None:
            raise InputError(
                "The probe was fitted on stored features, and does not know their model. "
                "Give it features that were made in the same way."
            )
        return self.recipe

    @cached_property
    def _encoder(self) -> "Encoder":
        recipe = self._known_recipe()
        from probebook.auditing.features.encoder import Encoder

        # New examples come in many batches, which together would fill the cache.
        return replace(Encoder.reopen(recipe, self.device), frugal=True)

    def _encoded(self, examples: Examples) -> np.ndarray:
        if self.recipe and (given := raw_inputs(examples)[0]) != self.recipe.reads:
            raise InputError(f"The probe reads {self.recipe.reads}, but was given {given}.")
        return self._encoder.features(examples, [self.layer])[0][:, 0]

    def _scores(self, X: Any, spans: Any) -> np.ndarray:
        return self.features(X, spans=spans) @ self.coef.T + self.intercept

    def _logits(self, X: Any, spans: Any) -> np.ndarray:
        scores = self._scores(X, spans)
        return np.pad(scores, [(0, 0), (1, 0)]) if scores.shape[1] == 1 else scores

    def _targets(self, y: Any) -> np.ndarray:
        names = self.layout.targets or []
        y = checks.untensored(by_name(y, names))
        truth = checks.matrix(np.reshape(y, (-1, 1)) if np.ndim(y) == 1 else y, "y")
        if truth.shape[1] != len(names):
            raise InputError(f"The probe predicts {len(names)} targets, not {truth.shape[1]}.")
        if not np.ptp(truth, axis=0).all():
            raise InputError("A target is constant in y, so it has no R².")
        return truth


def by_name(table: Any, names: Sequence[str] | None) -> Any:
    """A data frame's columns in the order of ``names``. Anything else goes by position."""
    if not isinstance(table, pd.DataFrame) or not names:
        return table
    table = table.rename(columns=str)
    missing = [name for name in names if name not in table]
    if len(missing) == len(names) == table.shape[1]:  # It has other names, but as many.
        return table
    if missing:
        raise InputError(f"The data frame lacks the columns {listed(missing)}.")
    return table[list(names)]


def class_codes(labels: Any, classes: np.ndarray, place: Place) -> np.ndarray:
    """Each label's place in ``classes``. A label matches the class that it equals or spells."""
    known = {key: code for code, each in enumerate(classes.tolist()) for key in (each, str(each))}
    codes = [known.get(label, known.get(str(label).strip(), -1)) for label in labels]
    if -1 in codes:
        unknown = np.array(labels, dtype=object)[codes.index(-1)]
        raise place.error(
            f"the label {shown(unknown)} is not among the classes that the probe has learnt, "
            f"{listed(classes.tolist())}."
        )
    return np.array(codes)


def flagged_code(classes: np.ndarray | None, flag: Any) -> int | None:
    """The place of the class ``flag``. Without one, that of the later class, if there are two."""
    if classes is None:
        return None
    if flag is None:
        return 1 if len(classes) == 2 else None
    return int(class_codes([flag], classes, Place("flag"))[0])


def _is_raw(X: Any, recipe: Recipe | None) -> bool:
    """Whether ``X`` holds texts, conversations, sentences or images, and not features."""
    if isinstance(X, str):
        raise InputError("X must be a list of examples, not one string.")
    if isinstance(X, pd.DataFrame | Mapping | Stack) or hasattr(X, "detach") or not np.iterable(X):
        return False
    first: Any = next(iter(X), 0.0)
    if isinstance(first, Mapping):
        raise InputError("X must be a list of conversations, each of which is a list of messages.")
    if recipe and recipe.reads == "images":
        return np.asarray(checks.untensored(first)).dtype.kind != "f"
    nested = isinstance(first, list | tuple) or getattr(first, "dtype", None) == np.dtype(object)
    part = next(iter(first), None) if nested else first
    return isinstance(part, Mapping) or isinstance(part if recipe else first, str)


def _unlabelled(count: int, **inputs: Any) -> Examples:
    nothing = Examples(None, None, np.array([]), None, None, np.arange(count), None, ())
    return replace(nothing, **inputs)


def _texts(inputs: list[Any], spans: Any) -> Examples:
    if isinstance(next(iter(inputs[0]), None), Mapping):
        if spans is not None:
            raise InputError("spans need plain texts, and these are conversations.")
        return _unlabelled(len(inputs), texts=[_tidy(each, at) for at, each in enumerate(inputs)])
    written = arrays.column(inputs, Place("X"))
    texts = check_texts(written)
    if spans is not None:
        pairs = spans.to_numpy() if isinstance(spans, pd.DataFrame) else checks.untensored(spans)
        if len(pairs := list(pairs)) != len(texts):
            raise InputError(f"There are {len(texts):,} texts, but {len(pairs):,} spans.")
        spans = check_spans(arrays.column(pairs, Place("spans")), written, [])
    return _unlabelled(len(texts), texts=texts, spans=spans)


def _tidy(conversation: Any, at: int) -> list[dict[str, str]]:
    try:
        messages = as_conversation(conversation)
    except ValueError as error:
        raise Place("X").error(str(error), at) from None
    return [
        {"role": tidy_text(each["role"].strip()), "content": tidy_text(each.get("content") or "")}
        for each in messages
    ]
