from itertools import product

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier

from probebook import LinearProbe, online_code_length
from probebook.metrics.codelength import _mixed
from probebook_book.chapters.nonlinear.experiments import SIGNALS, bayes_bits, graded_signals

TASKS = graded_signals(seed=4)


@pytest.mark.parametrize(("name", "bits"), [("strong", 81.4), ("weak", 1168.4), ("random", 1500)])
def test_the_calibrated_code_comes_close_to_the_bayes_code(name, bits):
    assert 1500 * bayes_bits(SIGNALS[name]) == pytest.approx(bits, abs=0.05)
    assert bits - 30 < online_code_length(*TASKS[name]).bits < bits + 90


def test_the_published_code_gives_the_published_length():
    code = online_code_length(*TASKS["strong"], calibrated=False, seed=4)
    assert (round(code.bits), round(code.compression, 2)) == (234, 6.42)


@pytest.mark.parametrize("frequencies", [[0.5, 0.5], [0.9, 0.1], [0.6, 0.3, 0.09, 0.01]])
@pytest.mark.parametrize("seed", range(3))
def test_independent_labels_do_not_compress(frequencies, seed):
    rng = np.random.default_rng(seed)
    y = rng.choice(list("wxyz")[: len(frequencies)], 600, p=frequencies)
    assert 0.97 < online_code_length(rng.normal(size=(600, 20)), y, seed=seed).compression < 1.02


def test_even_a_reckless_probe_costs_at_most_a_bit_a_block():
    code = online_code_length(*TASKS["random"], probe=KNeighborsClassifier(1))
    assert code.baseline_bits < code.bits <= code.baseline_bits + len(code.sent)
    assert np.divide(code.sent[1:], code.sent[:-1]) == pytest.approx(2, abs=0.05)


def test_the_baseline_learns_the_frequencies_label_by_label():
    rng = np.random.default_rng(0)
    Z, y = rng.normal(size=(48, 2)), rng.integers(3, size=48)
    order = np.random.RandomState(0).permutation(48)
    sequential, counts = 0.0, np.full(3, 0.5)
    for label in y[order]:
        sequential -= np.log2(counts[label] / counts.sum())
        counts[label] += 1
    assert online_code_length(Z, y, probe=LinearProbe()).baseline_bits == pytest.approx(sequential)


def test_sorted_labels_and_a_rare_class_still_compress():
    Z, y = TASKS["strong"]
    order = np.argsort(y)
    labels = np.append(10 * y[order][:-1], 77)
    assert online_code_length(Z[order], labels, probe=LinearProbe()).compression > 5


def test_labels_that_are_random_by_group_compress_only_if_groups_are_split():
    rng, groups = np.random.default_rng(0), np.arange(400) // 10
    Z, y = rng.normal(size=(40, 60))[groups], rng.integers(2, size=40)[groups]
    assert online_code_length(Z, y, probe=LinearProbe()).compression > 3
    code = online_code_length(Z, y, probe=LinearProbe(), groups=groups)
    assert code.compression < 1.1 and all(sent % 10 == 0 for sent in code.sent)


def test_the_intervals_are_as_wide_as_the_spread_over_data_sets_and_respect_groups():
    def code(seed, copies=1):
        rng, rows = np.random.default_rng(seed), np.arange(600).repeat(copies)
        Z = rng.normal(size=(600, 2))
        y = Z[:, 0] + rng.logistic(size=600) / 2 > 0
        return online_code_length(Z[rows], y[rows], probe=LinearProbe(), groups=rows)

    def width(interval):
        return np.log(interval.high / interval.low)

    codes = [code(seed) for seed in range(40)]
    for name in ("bits", "compression"):
        spread = np.std([np.log(getattr(each, name)) for each in codes], ddof=1)
        stated = np.mean([width(getattr(each, f"{name}_interval")) for each in codes]) / 3.92
        assert stated == pytest.approx(spread, rel=0.3)
    assert width(code(0, copies=4).bits_interval) > 0.8 * width(codes[0].bits_interval)


@pytest.mark.parametrize(("width", "strength"), [(384, 0.65), (12, 30)])
def test_an_open_penalty_codes_about_as_well_as_the_best_in_hindsight(width, strength):
    """The features are correlated, as a sentence encoder's are."""
    rng = np.random.default_rng(0)
    latent, rotation = rng.normal(size=(600, width)), np.linalg.qr(rng.normal(size=(width, width)))
    Z = latent * np.arange(1, width + 1) ** -0.5 @ rotation[0]
    y = strength * latent[:, :12].sum(axis=1) > rng.logistic(size=600)
    fixed = [online_code_length(Z, y, probe=LinearProbe(C)).compression for C in (0.01, 1, 10)]
    assert max(fixed) > 1.15 * min(fixed)
    assert online_code_length(Z, y, probe=LinearProbe()).compression > 0.95 * max(fixed)


def test_the_mixture_over_penalties_is_a_code():
    """Over all the labels that a block could hold, its probabilities add up to one."""
    ones = np.random.default_rng(0).random((3, 5))
    blocks = [np.where(labels, ones, 1 - ones) for labels in product([0, 1], repeat=5)]
    mixed = [_mixed(chances, np.array([0.2, 0.3, 0.5])) for chances in blocks]
    assert sum(right.prod() for right, _ in mixed) == pytest.approx(1)
    assert [trust.sum() for _, trust in mixed] == pytest.approx([1] * 32)


def test_the_interval_of_noise_holds_a_compression_of_one():
    rng = np.random.default_rng(0)
    for seed in range(10):
        Z, y = rng.normal(size=(300, 20)), rng.random(300) < 0.5
        found = online_code_length(Z, y, probe=LinearProbe(1.0), seed=seed).compression_interval
        assert found.low < 1 <= found.high


def test_a_group_that_fills_a_block_still_widens_the_interval():
    rng, groups = np.random.default_rng(0), np.repeat(range(41), [10] * 40 + [400])
    y = rng.random(800) < 0.5
    Z = rng.normal(size=(800, 1)) + (y * np.where(groups == 40, 6, 2))[:, None]
    found = [
        online_code_length(Z, y, probe=LinearProbe(1.0), groups=groups, seed=seed)
        for seed in range(4)
    ]
    # Without the large group, whose labels are easy, the compression is lower.
    small = online_code_length(Z[:400], y[:400], probe=LinearProbe(1.0)).compression
    assert all(each.compression_interval.low < small for each in found)
