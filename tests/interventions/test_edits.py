from functools import partial

import pytest
import torch

from probebook.interventions.edits import CONTROLS, LeaceEraser, Moments, apply

CPU, WIDTH = torch.device("cpu"), 12


def drawn(classes, n=300, tokens=1, seed=0):
    """Correlated states far from the origin, with each text's class and its shuffles."""
    torch.manual_seed(seed)
    codes = torch.stack([torch.randperm(n) % classes for _ in range(1 + CONTROLS)], dim=1)
    states = torch.randn(n, tokens, WIDTH) + 2 * torch.eye(WIDTH)[codes[:, 0], None]
    return states @ torch.randn(WIDTH, WIDTH) + 50, codes


def fitted(classes, *batches):
    moments = Moments(WIDTH, classes)
    for states, codes in batches:
        moments.add(states, codes)
    return moments.fit(0, CPU)


@pytest.mark.parametrize("classes", [2, 4])
def test_each_eraser_is_the_one_that_the_package_fits_alone(classes):
    states, codes = drawn(classes)
    edits = fitted(classes, (states[:100], codes[:100]), (states[100:], codes[100:]))
    for number in (0, 1, CONTROLS):
        z = torch.nn.functional.one_hot(codes[:, number]).double()
        alone = LeaceEraser.fit(states[:, 0].double(), z, constrain_cov_trace=False, svd_tol=1e-6)
        edit = edits.shuffled if number else edits.erased
        ours = edit(states, torch.full((len(states),), number - 1))
        torch.testing.assert_close(ours, alone(states), atol=1e-3, rtol=0)


def test_texts_of_unlike_lengths_end_with_equal_class_means():
    batches = [drawn(3, tokens=tokens, seed=tokens) for tokens in (2, 30)]
    edits = fitted(3, *batches)
    means = torch.cat([edits.erased(states, None).mean(1) for states, _ in batches])
    codes = torch.cat([codes[:, 0] for _, codes in batches])
    for code in (1, 2):
        torch.testing.assert_close(means[codes == code].mean(0), means.mean(0), atol=1e-3, rtol=0)


def test_a_random_edit_has_the_erasers_rank_and_moves_each_token_as_far():
    states, codes = drawn(3, tokens=4)
    edits, which = fitted(3, (states, codes)), torch.arange(300) % CONTROLS
    erased, random = (edit(states, which) - states for edit in (edits.erased, edits.random))
    torch.testing.assert_close(random.norm(dim=-1), erased.norm(dim=-1), atol=1e-3, rtol=0)
    ranks = (
        torch.linalg.matrix_rank(x.flatten(0, 1), atol=0.01)
        for x in (random[which == 0], erased, random)
    )
    assert tuple(map(int, ranks)) == (2, 2, WIDTH)


def test_a_dose_of_one_is_the_difference_between_the_class_means():
    states, codes = drawn(3)
    edits, last = fitted(3, (states, codes)), codes[:, 0] == 2
    difference = states[last].mean(0) - states[~last].mean(0)
    step = edits.steered(states, None, 1) - states
    torch.testing.assert_close(step[0], difference, atol=1e-3, rtol=0)
    random = edits.steered_at_random(states, torch.arange(300) % CONTROLS, -2) - states
    assert random.norm(dim=-1).flatten().tolist() == pytest.approx(
        [2 * difference.norm().item()] * 300, 1e-3
    )


@pytest.mark.parametrize(("readout", "spared"), [(0, 0), (-2, 0), (-1, 1), (-3, 1)])
def test_the_readout_has_its_own_eraser_and_constant_states_are_left_alone(readout, spared):
    states, codes = drawn(2, tokens=4)
    constant = fitted(2, (torch.full((300, 1, WIDTH), 0.3), codes))
    pair = [partial(each.erased, which=None) for each in (constant, fitted(2, (states, codes)))]
    moved = (apply(pair, states, readout, spared) != states).any(-1).any(0)
    assert (~moved).nonzero().flatten().tolist() == [*range(spared), readout % 4]


def test_memory_does_not_grow_with_the_tokens():
    moments, held = Moments(WIDTH, 2), []
    for tokens in (1, 500):
        moments.add(*drawn(2, tokens=tokens))
        held.append(sum(each.untyped_storage().nbytes() for each in vars(moments).values()))
    assert held[0] == held[1]
