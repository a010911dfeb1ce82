"""Find a Hugging Face network's layers by trial, and read them during a pass.

Layer 0 is what goes into the first block, and the last layer is the network's output before any
pooling. Most networks report just that as their hidden states. Some begin after the first block, or
end before the norm. A norm that follows pooling, as in CLIP's vision part, is in no layer.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch

Inputs = dict[str, torch.Tensor]
States = Sequence[torch.Tensor]


class _DeepEnough(Exception):
    """Ends a forward pass from within."""


@contextmanager
def reading_layers(
    network: Any, blocks: list[torch.nn.Module], depth: int | None = None
) -> Iterator[Callable[[Inputs], States]]:
    """A function from inputs to the first ``depth`` layers, by default all, for any thread.

    Its pass goes no deeper than it must, if the network has ``blocks``.
    """
    own = threading.local()

    def record(_: torch.nn.Module, args: tuple, options: dict[str, Any]) -> None:
        own.states.append(args[0] if args else options.get("hidden_states"))
        if len(own.states) == depth:
            raise _DeepEnough

    def read(inputs: Inputs) -> States:
        own.states = []
        with suppress(_DeepEnough):
            reported = _reported(network, inputs)
            own.states += reported[-1:] if blocks else reported[:depth]
        states, own.states = own.states, []
        return states

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(record, with_kwargs=True))
        yield read


@torch.inference_mode()
def find_blocks(network: Any, trial: Inputs) -> list[torch.nn.Module]:
    """The blocks, if a trial shows that the hidden states are what passes between them.

    An architecture that shares, pads or transposes its blocks' states has none.
    """
    reported = _reported(network, trial)
    after_first_block: list[torch.nn.Module] = []
    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList) and len(reported) - len(module) in (0, 1):
            blocks = list(module)
            with reading_layers(network, blocks, len(blocks)) as read:
                found = read(trial)
            if len(found) != len(blocks) or not all(map(torch.is_tensor, found)):
                continue
            if _same(found, reported[:-1]):
                return blocks
            if found[0].shape == reported[0].shape and _same(found[1:], reported[: len(found) - 1]):
                after_first_block = after_first_block or blocks
    return after_first_block


def _same(ours: States, theirs: States) -> bool:
    return len(ours) == len(theirs) and all(map(torch.equal, ours, theirs))


def _reported(network: Any, inputs: Inputs) -> list[torch.Tensor]:
    """The hidden states, with the network's output for the last one if it has that shape."""
    output = network(**inputs, output_hidden_states=True, return_dict=True)
    prefix = "encoder_" if "encoder_hidden_states" in output else ""
    if not (states := output.get(f"{prefix}hidden_states")):
        raise ValueError("it reports no hidden states.")
    last = output.get(f"{prefix}last_hidden_state", states[-1])
    return [*states[:-1], last if last.shape == states[-1].shape else states[-1]]
