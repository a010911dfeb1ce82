"""Probes, metrics and frozen features for the probebook chapters."""

from typing import TYPE_CHECKING

from probebook.metrics.codelength import online_code_length
from probebook.metrics.conformal import conformal_sets
from probebook.metrics.control import selectivity
from probebook.metrics.geometry import within_between_ratio
from probebook.metrics.paired import holm, mcnemar, paired_test
from probebook.metrics.rulings import ruling
from probebook.probes.estimators import LinearProbe, MLPProbe
from probebook.probes.kernel import RBFProbe
from probebook.probes.selection import select_probe

if TYPE_CHECKING:
    from probebook.auditing.pipeline import audit
    from probebook.backbones.extraction import extract

__all__ = [
    "LinearProbe",
    "MLPProbe",
    "RBFProbe",
    "audit",
    "conformal_sets",
    "extract",
    "holm",
    "mcnemar",
    "online_code_length",
    "paired_test",
    "ruling",
    "select_probe",
    "selectivity",
    "within_between_ratio",
]


def __getattr__(name: str) -> object:
    """Import ``extract`` and ``audit``, with torch and matplotlib, only when they are asked for."""
    if name == "extract":
        from probebook.backbones.extraction import extract

        return extract
    if name == "audit":
        from probebook.auditing.pipeline import audit

        return audit
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
