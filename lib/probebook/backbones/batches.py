"""Batch token ids, and pass them through a text model."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from probebook.backbones import beginnings
from probebook.backbones.beginnings import Beginning, Group
from probebook.backbones.hooks import States
from probebook.backbones.reader import Reader

Tokens = Sequence[Sequence[int]]
_SHARED_PER_OWN = 8  # So many positions of a shared beginning take the memory of one other.


def pass_batches(
    tokens: Tokens,
    read: Callable[[list[int], Iterator[Tensor]], None],
    reader: Reader,
    depth: int,
    progress: Callable[[int], object] = int,
) -> None:
    """Call ``read`` with each batch's numbers, and the layers that the reader keeps.

    A layer is a tensor (sequences, positions, width) on the device, padded on the right.
    """
    model, site, forward = reader.model, reader.recipe.site, reader.forward_pass(depth)
    model.check_depth(forward, depth, site)
    blind = depth <= model.layers_blind_to_padding(forward, site)
    places = [layer - reader.layers.start for layer in reader.keeps(depth).layers]

    def done(rows: list[int]) -> None:
        progress(len(rows))

    def pass_group(group: Group) -> None:
        beginning, first = Beginning(tokens[group.rows[0]][: group.length], model, forward), []
        fill = Beginning.own_inputs, lambda _, states: first.extend(states)
        forward.run([beginning], *fill, depth, site=site)
        beginning.complete = True

        def read_joined(rows: list[int], states: States) -> None:
            read(rows, (beginnings.joined(first[place], states[place]) for place in places))

        forward.run(
            _batches(tokens, group, reader, depth, blind),
            lambda rows: beginning.continued([tokens[row] for row in rows]),
            read_joined,
            depth,
            done,
            site,
        )

    waiting = set(range(len(tokens)))
    for group in _groups(tokens, reader, depth) if blind else ():
        pass_group(group)
        waiting -= set(group.rows)
    forward.run(
        _batches(tokens, Group(sorted(waiting), 0), reader, depth, blind),
        lambda rows: model.padded([tokens[row] for row in rows]),
        lambda rows, states: read(rows, (states[place] for place in places)),
        depth,
        done,
        site,
    )


def pass_tokens(
    tokens: Tokens,
    read: Callable[[int, Tensor], None],
    reader: Reader,
    depth: int,
    progress: Callable[[int], object] = int,
) -> None:
    """Call ``read`` with each sequence's number and its states (layers, tokens, width)."""

    def read_batch(rows: list[int], layers: Iterator[Tensor]) -> None:
        for row, states in zip(rows, torch.stack(list(layers), dim=1).cpu(), strict=True):
            read(row, states[:, : len(tokens[row])])

    pass_batches(tokens, read_batch, reader, depth, progress)


def _groups(tokens: Tokens, reader: Reader, depth: int) -> list[Group]:
    """The sequences that will go on from a shared beginning. Layer 0 alone costs too little."""
    model, forward = reader.model, reader.forward_pass(depth)
    if depth == 1 or model.is_hooked:
        return []
    limit = model.longest_unscaled
    rows = [row for row, ids in enumerate(tokens) if len(ids) <= limit]
    found = beginnings.groups(tokens, rows, 2 * forward.pass_cost)
    site = reader.recipe.site
    works = found and model.is_causal and beginnings.can_continue(model, forward, site, depth)
    return found if works else []


def _batches(
    tokens: Tokens, group: Group, reader: Reader, depth: int, may_pad: bool
) -> list[list[int]]:
    """Similar lengths go together, until a batch is full or its padding would cost another pass.

    The largest comes first, so that a lack of memory shows at once, and the cores finish together.
    A user's hook may count positions from the end, so it is shown no padding.
    """
    forward, limit = reader.forward_pass(depth), reader.model.longest_unscaled
    most_padding = 0 if reader.model.is_hooked else forward.pass_cost
    batches: list[list[int]] = []
    size = longest = padding = 0
    for row in sorted(group.rows, key=lambda row: -len(tokens[row])):
        padding += longest - len(tokens[row])
        if batches and len(batches[-1]) < size and padding <= most_padding:
            batches[-1].append(row)
            continue
        batches.append([row])
        longest, padding = len(tokens[row]), 0
        positions = longest - group.length + group.length // _SHARED_PER_OWN
        most = reader.batch_size if may_pad and longest <= limit else 1
        size = forward.batch_size(positions, depth * reader.width, most)
    return sorted(batches, key=lambda rows: -len(rows) * (len(tokens[rows[0]]) - group.length))
