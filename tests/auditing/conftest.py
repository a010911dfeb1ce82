import pytest
from matplotlib.figure import Figure

from probebook.auditing.fitting import tuning

SAVEFIG = Figure.savefig


def _no_image(*_, **__):
    pass


@pytest.fixture
def undrawn(monkeypatch):
    """Figures are built but not rendered, which is most of what saving an audit costs."""
    monkeypatch.setattr(Figure, "savefig", _no_image)


@pytest.fixture(scope="module")
def hasty():
    """For modules on what goes into an audit and comes out of it, and not on its verdict.

    Few rows are tuned on with as few turns as many are, and all figures are ``undrawn``.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "VALIDATED", 1)
        patch.setattr(Figure, "savefig", _no_image)
        yield


@pytest.fixture
def drawn(hasty, monkeypatch):
    """Render the figures of one test in such a module."""
    monkeypatch.setattr(Figure, "savefig", SAVEFIG)
