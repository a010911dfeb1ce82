"""Put texts to a model again, with the erasers that a run has stored."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import torch

from probebook.backbones.text_model import open_model
from probebook.interventions.edits import LeaceEraser, apply
from probebook.interventions.network import Network
from probebook.interventions.settings import InterventionSettings
from probebook.interventions.task import make_task
from probebook.storage.runs import Run


def open_network(run: Run) -> Network:
    """The run's model at its revision, on the CPU and in float32."""
    settings = InterventionSettings.parse(run.config["settings"])
    revision = (
        None if Path(settings.model).expanduser().is_dir() else run.config["model"]["revision"]
    )
    model = open_model(settings.model, safetensors_only=True, revision=revision)
    return Network(make_task(model, settings), torch.device("cpu"))


def replay(
    network: Network, texts: Sequence[str], stored: dict[str, np.ndarray], layers: Iterable[int]
) -> tuple[np.ndarray, dict[int, np.ndarray]]:
    """The scores (texts, answers) of the unedited model, and those with each layer erased."""
    erasers = {
        k: [_eraser(stored, f"layer{k}.{at}") for at in ("readout", "others")] for k in layers
    }
    unedited, erased = [], {layer: list[torch.Tensor]() for layer in erasers}
    for tokens in network.task.tokenize(texts)[0]:
        ids = torch.tensor([tokens])
        scores, states = network.run(ids, erasers.keys())
        unedited.append(scores)
        for layer, pair in erasers.items():
            edited = apply(pair, states[layer], network.readout, network.task.spared)
            erased[layer].append(network.run(ids, (), layer, edited)[0])

    def centred(scores: list[torch.Tensor]) -> np.ndarray:
        return torch.cat(scores).numpy() - stored["offsets"]

    return centred(unedited), {layer: centred(scores) for layer, scores in erased.items()}


def _eraser(stored: dict[str, np.ndarray], name: str) -> LeaceEraser:
    return LeaceEraser(*(torch.tensor(stored[f"{name}.{n}"]) for n in ("left", "right", "mean")))
