"""The parameters of the readability chapter."""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import Field, NonNegativeInt, PositiveInt, ValidationInfo, model_validator

from probebook.settings import Listed, Positive, Seed, Share, Sorted
from probebook_book.datasets.images import SIZES
from probebook_book.runner.settings import StudySettings

HeadName = Literal["logistic", "linear_svm", "knn", "random_forest", "rbf_svm", "mlp"]
LINEAR = ("logistic", "linear_svm")


class ReadabilitySettings(StudySettings):
    """The defaults are those of the note's public run, but for the withheld validation images."""

    chapter: ClassVar[str] = "readability"
    quick: ClassVar[dict[str, Any]] = {
        "dataset": "mnist-sample",
        "n_train": 3400,
        "n_validation": 600,
        "n_fit": 1500,
        "n_test": 1000,
        "epochs": 8,
        "checkpoints": (0, 2, 4, 8),
        "train_batch_size": 32,
        "trees": 100,
    }

    dataset: Literal["mnist", "fashion-mnist", "cifar10", "mnist-sample"] = "mnist"
    """`mnist`, `fashion-mnist`, `cifar10`, or the packaged `mnist-sample`."""
    n_train: int = Field(55_000, ge=100)
    """Images that train the backbone."""
    n_validation: int = Field(5_000, ge=50)
    """Images withheld from the backbone, to tune and pick heads."""
    n_fit: int = Field(10_000, ge=100)
    """How many of the backbone's images fit the heads."""
    n_test: int = Field(10_000, ge=100)
    """Test images; halved for conformal calibration and evaluation."""
    seed: Seed = 43
    """For every random choice."""
    epochs: PositiveInt = 20
    """The learning rate falls to zero over these."""
    checkpoints: Annotated[tuple[NonNegativeInt, ...], Listed, Sorted] = (0, 1, 2, 5, 10, 20)
    """Epochs at which features are frozen."""
    train_batch_size: PositiveInt = 256
    """Images in one step of training."""
    learning_rate: Positive = 1e-3
    """AdamW's first learning rate."""
    weight_decay: float = Field(0.05, ge=0)
    """AdamW's weight decay."""
    label_smoothing: float = Field(0.05, ge=0, lt=1)
    """The share of each label that is spread over all classes."""
    heads: Annotated[tuple[HeadName, ...], Listed, Sorted] = tuple(sorted(get_args(HeadName)))
    """`logistic` and at least one nonlinear head; `linear_svm` is optional."""
    trees: PositiveInt = 300
    """Trees in the random forest."""
    coverage: Annotated[tuple[Share, ...], Listed, Sorted] = (0.9, 0.95, 0.99)
    """Targets of the conformal sets."""
    margin: Share = 0.002
    """The gain in accuracy within which two heads are equivalent."""
    bootstrap_draws: int = Field(1000, ge=100)
    """Resamples behind each interval."""
    jobs: PositiveInt | None = Field(None, exclude=True)
    """Heads fitted at once; all cores by default."""

    @classmethod
    def _fill(cls, values: dict[str, Any]) -> Self:
        """Let the profile's checkpoints and sizes give way to what the user chose."""
        profile = cls.quick if values.get("profile") == "quick" else {}
        base = cls.model_validate(profile | values, context="fields only")
        train, test = SIZES[base.dataset]
        n_validation = min(base.n_validation, train // 6)
        spare = train - (base.n_validation if "n_validation" in values else n_validation)
        n_train = max(100, min(base.n_train, spare))
        checkpoints = [epoch for epoch in base.checkpoints if epoch < base.epochs]
        fitted = {
            "n_validation": n_validation,
            "n_train": n_train,
            "n_fit": min(base.n_fit, base.n_train if "n_train" in values else n_train),
            "n_test": min(base.n_test, test),
            "checkpoints": (*checkpoints, base.epochs),
        }
        return super()._fill(fitted | values)

    @model_validator(mode="after")
    def _consistent(self, info: ValidationInfo) -> Self:
        if info.context == "fields only":
            return self
        train, test = SIZES[self.dataset]
        if self.n_train + self.n_validation > train:
            raise ValueError(
                f"n_train ({self.n_train}) plus n_validation ({self.n_validation}) exceeds the "
                f"{train} training images of {self.dataset}"
            )
        if self.n_test > test:
            raise ValueError(f"n_test ({self.n_test}) exceeds the {test} of {self.dataset}")
        if self.n_fit > self.n_train:
            raise ValueError(f"n_fit ({self.n_fit}) exceeds n_train ({self.n_train})")
        if not self.checkpoints or self.checkpoints[-1] > self.epochs:
            raise ValueError(f"checkpoints must list epochs from 0 to epochs ({self.epochs})")
        if "logistic" not in self.heads or set(self.heads) <= set(LINEAR):
            raise ValueError("heads must hold logistic, the baseline, and a nonlinear head")
        if not self.coverage:
            raise ValueError("coverage must list at least one level")
        return self
