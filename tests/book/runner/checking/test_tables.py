import numpy as np
import pandas as pd
import pytest

from probebook_book.runner.checking.boundary import LOGIT_TOLERANCE, disagreements
from probebook_book.runner.checking.tables import Tolerance, differences

TABLE = pd.DataFrame(
    {"id": ["a", "b"], "n": [10**6, 5], "share": [0.123456, np.nan], "p": [1e-9, 0.5]}
)


def found(change, *options):
    return list(differences("t.csv", change(TABLE), TABLE, *options))


def test_only_the_last_digit_may_differ():
    assert found(lambda t: t.assign(share=[0.123457, np.nan])) == []
    assert found(lambda t: t.assign(share=[0.12347, np.nan])) == [
        "t.csv row 1 (id=a): share is 0.12347, recomputed 0.123456"
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.assign(n=[10**6 + 1, 5]), "row 1 (id=a): n"),
        (lambda t: t.assign(p=[1e-10, 0.5]), "row 1 (id=a): p"),
        (lambda t: t.assign(p=[1e-9, np.nan]), "row 2 (id=b): p"),
        (lambda t: t.assign(p=["1e-9", "half"]), "row 2 (id=b): p"),
        (lambda t: t.assign(share=[0.123456, 0.0]), "row 2 (id=b): share"),
        (lambda t: t.assign(id=["a", "c"]), "row 2 (id=c): id"),
        (lambda t: t[:1], "has 1 rows, not 2"),
        (lambda t: t.drop(columns="p"), "header: nothing stands where p belongs"),
    ],
)
def test_every_kind_of_difference_is_reported(change, message):
    (line,) = found(change)
    assert line.startswith(f"t.csv {message}")


def test_a_following_column_is_excused_only_where_its_number_has_moved():
    options = {"share": Tolerance(0.01, 0)}, ["p"]
    (line,) = found(lambda t: t.assign(share=[0.125, np.nan], p=[0.1, 0.1]), *options)
    assert line.startswith("t.csv row 2 (id=b): p")


@pytest.mark.parametrize(
    ("said", "logits", "wrong"),
    [
        ([0, 0, 1], [-1, LOGIT_TOLERANCE / 2, 1], 0),
        ([0, 0, 1], [-1, LOGIT_TOLERANCE * 2, 1], 1),
        ([0, 1, 1], [0, 0, 0], 2),
        ([0, 0, 0], [1e-9, 1e-9, 1e-9], 0),
        ([0, 2, 1], [-1, 1, np.nan], 2),
    ],
)
def test_a_prediction_may_differ_only_at_the_boundary(said, logits, wrong):
    sample = pd.DataFrame({"id": range(3), "probe": said})
    scores = np.column_stack([np.zeros(3), logits])
    assert len(list(disagreements("t.csv", sample, "probe", scores))) == wrong
