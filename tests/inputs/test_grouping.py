import numpy as np
import pandas as pd
import pytest

from probebook.inputs.places import InputError
from probebook.inputs.read import read_examples

ROWS = np.arange(120)


def read(tmp_path, group=None, **columns):
    table = pd.DataFrame({"review": [f"text {row}" for row in ROWS], "label": ROWS % 2, **columns})
    table.to_csv(tmp_path / "data.csv", index=False)
    return read_examples(tmp_path / "data.csv", None, "review", group, None, ())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("batch_id", ROWS // 2),
        ("Speaker", ROWS // 30),
        ("whence", [f"book {row // 4}" for row in ROWS]),
    ],
)
def test_a_column_that_looks_like_a_group_is_suggested_until_it_is_named(tmp_path, name, values):
    notes = read(tmp_path, **{name: values}).notes
    assert [note for note in notes if f"'{name}' looks like a group" in note and "--group" in note]
    assert not read(tmp_path, name, **{name: values}).possible_groups


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("review_id", ROWS),
        ("stars", ROWS % 10),
        ("colour", np.array(["red", "green", "blue"])[ROWS % 3]),
        ("source", np.array(["bad", "good"])[ROWS % 2]),
        ("speaker", ["nobody"] * 120),
    ],
)
def test_ids_measures_categories_and_the_label_itself_are_no_groups(tmp_path, name, values):
    assert not read(tmp_path, **{name: values}).possible_groups


@pytest.mark.parametrize(
    ("number", "written"),
    [
        (0, "0E+00"),
        (12, "1.2E+01"),
        (12, "1,20E+01"),
        (-12, "-1.200000000000000000e+01"),
        (123456789012, "1.23456789012E+11"),
        (100000, "1e+05"),  # as R writes it
    ],
)
def test_a_group_in_scientific_notation_is_its_number(tmp_path, number, written):
    groups = [number, number, *range(1000, 1118)]
    assert read(tmp_path, "film", film=[written, *groups[1:]]).groups.tolist() == groups


@pytest.mark.parametrize(
    ("written", "others"),
    [
        ("1.23457E+11", ROWS),
        ("1,23E+04", ROWS),
        ("1E+15", ROWS),
        ("1.234568e+11", ROWS),
        ("1.234567890123456768e+18", ROWS),
        ("0E+00", [f"{row}F7" for row in ROWS]),
        ("1.00E+05", [f"{row}F7" for row in ROWS]),
    ],
)
def test_a_group_that_a_spreadsheet_has_mangled_is_refused(tmp_path, written, others):
    with pytest.raises(InputError, match="spreadsheet") as caught:
        read(tmp_path, "film", film=[others[0], written, *others[2:]])
    assert f"column 'film', row 3: the group {written!r}" in str(caught.value)


@pytest.mark.parametrize(
    "kinds", [["0E12", "0E34", "1e5"], ["1E-05", "2.5E+00", "1.0E+01"], ["007", "7", "E+01"]]
)
def test_codes_and_fractions_stay_groups_as_they_are_written(tmp_path, kinds):
    assert read(tmp_path, "film", film=kinds * 40).groups.tolist() == kinds * 40
