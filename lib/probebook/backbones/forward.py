"""Run batches through a frozen network, as deep as needed, and hand over their hidden states.

Nothing here knows what the inputs stand for, or what becomes of the states.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any, TypeVar

import torch

Batch = TypeVar("Batch")
Inputs = dict[str, torch.Tensor]
States = Sequence[torch.Tensor]


class _DeepEnough(Exception):
    """Ends a forward pass from within."""


class ForwardPass:
    """A Hugging Face network on a device. ``trial`` is any small input that it accepts.

    Layer k is the input of ``blocks[k]``, which is where a hook can edit it. On a CPU, up to
    ``most_passes`` batches run side by side, each on its own ``threads``.
    """

    def __init__(self, network: Any, trial: Inputs, device: torch.device, most_passes: int) -> None:
        self.network, self.device = network.to(device), device
        self.blocks = _blocks(self.network, self._on_device(trial))
        threads = torch.get_num_threads() if device.type == "cpu" else 1
        # Only an architecture of plain blocks is trusted to serve several threads at once.
        self.passes = min(threads, most_passes) if self.blocks else 1
        self.threads = threads // self.passes

    def run(
        self,
        batches: Iterable[Batch],
        prepare: Callable[[Batch], Inputs],
        read: Callable[[Batch, States], None],
        depth: int,
        done: Callable[[Batch], object] = id,
    ) -> None:
        """For each batch, ``read`` the first ``depth`` layers of the inputs that ``prepare`` gives.

        A layer is a tensor (examples, positions, width). Both functions are called in a worker
        thread, and ``done`` is then called in this one, in the order of the batches.
        """

        @torch.inference_mode()
        def run_one(batch: Batch) -> Batch:
            read(batch, states_of(self._on_device(prepare(batch)))[:depth])
            return batch

        with ExitStack() as stack:
            states_of: Callable[[Inputs], States] = partial(_states, self.network)
            if depth <= len(self.blocks):
                states_of = stack.enter_context(_inputs_of(self.blocks[:depth], self.network))
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            workers = _workers(self.passes, self.threads, os.getpid())
            futures = [workers.submit(run_one, batch) for batch in batches]
            try:
                for future in futures:
                    done(future.result())
            finally:
                wait([future for future in futures if not future.cancel()])

    def _on_device(self, inputs: Inputs) -> Inputs:
        return {name: tensor.to(self.device) for name, tensor in inputs.items()}


@cache
def _workers(passes: int, threads: int, process: int) -> ThreadPoolExecutor:
    """Kept for the life of the ``process``, so that a thread's buffers serve every shard."""
    return ThreadPoolExecutor(passes, initializer=torch.set_num_threads, initargs=(threads,))


def _states(network: Any, inputs: Inputs) -> States:
    return network(**inputs, output_hidden_states=True).hidden_states


@contextmanager
def _inputs_of(blocks: list[torch.nn.Module], network: Any) -> Iterator[Callable[[Inputs], States]]:
    """A function that gives what goes into each of ``blocks``, and stops before the last."""
    own = threading.local()

    def record(_: torch.nn.Module, args: tuple, options: dict[str, Any]) -> None:
        own.states.append(args[0] if args else options.get("hidden_states"))
        if len(own.states) == len(blocks):
            raise _DeepEnough

    def read(inputs: Inputs) -> States:
        own.states = []
        with suppress(_DeepEnough):
            network(**inputs)
        return own.states

    with ExitStack() as hooks:
        for block in blocks:
            hooks.enter_context(block.register_forward_pre_hook(record, with_kwargs=True))
        yield read


@torch.inference_mode()
def _blocks(network: Any, trial: Inputs) -> list[torch.nn.Module]:
    """The transformer blocks, if a trial shows that their inputs are the model's hidden states.

    An architecture that shares, pads or transposes them has none, and is always run to its end.
    """
    expected = _states(network, trial)[:-1]
    for module in network.modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == len(expected):
            with _inputs_of(list(module), network) as read:
                found = read(trial)
            if len(found) == len(expected) and all(
                isinstance(ours, torch.Tensor) and ours.equal(theirs)
                for ours, theirs in zip(found, expected, strict=True)
            ):
                return list(module)
    return []
