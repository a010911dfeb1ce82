import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from probebook_book.chapters.atlas.families import family_mean, family_share
from probebook_book.datasets.concepts import catalogue

FAMILIES = catalogue()["family"].repeat(4).reset_index(drop=True)
CODES = pd.factorize(FAMILIES)[0]


@pytest.mark.parametrize(("centre", "spread"), [(0, 0), (0, 3), (-4, 2), (-60, 30), (20, 30)])
def test_a_share_is_covered_however_alike_a_family_is(centre, spread):
    rng = np.random.default_rng(0)
    truth = expit(rng.normal(centre, spread, 200_000)).mean()
    covered = []
    for _ in range(150):
        chances = expit(rng.normal(centre, spread, CODES.max() + 1))[CODES]
        found = family_share(pd.Series(rng.random(len(CODES)) < chances), FAMILIES)
        covered.append(found.low <= truth <= found.high)
    assert np.mean(covered) >= 0.93


def test_a_mean_is_covered_although_one_family_holds_a_quarter_of_the_concepts():
    rng = np.random.default_rng(1)
    draws = (rng.normal(size=CODES.max() + 1)[CODES] for _ in range(300))
    found = [family_mean(pd.Series(each), FAMILIES) for each in draws]
    assert 0.92 <= np.mean([each.low <= 0 <= each.high for each in found]) < 1


def test_copies_of_a_concept_do_not_narrow_the_interval():
    hits, families = pd.Series([True, False, False] * 4), pd.Series(list("abcdefghijkl"))
    once = family_share(hits, families)
    often = family_share(*(each.repeat(9).reset_index(drop=True) for each in (hits, families)))
    assert (often.low, often.high) == pytest.approx((once.low, once.high))
    assert once.low > 0.05 and once.high < 0.75


def test_two_families_give_no_interval():
    found = family_share(pd.Series([True, True, False]), pd.Series(list("aab")))
    assert found.value == pytest.approx(2 / 3) and np.isnan([found.low, found.high]).all()
