import pytest

from probebook.storage.runs import load_run
from probebook_book.chapters.nonlinear.experiments import beside_source
from probebook_book.runner.committed import published
from probebook_book.runner.locations import book_root


def test_a_last_digit_that_differs_is_noticed():
    table = beside_source(1, {"linear accuracy": 0.4958, "MLP accuracy": 0.9966})
    assert table["same"].tolist() == [True, False]


@pytest.mark.parametrize("experiment", range(1, 6))
def test_the_committed_run_reproduces_the_source(experiment):
    table = load_run(book_root() / "data" / "nonlinear").table(f"exp{experiment}_reproduced.csv")
    assert len(table) == (published("nonlinear")["experiment"] == experiment).sum()
    assert table["same"].all()
