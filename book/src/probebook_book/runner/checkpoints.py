"""A network and its optimiser in the cache, so that stopped training resumes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import ArrayLike

from probebook.storage import sealed


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoints in one ``folder``, numbered by a ``unit`` such as the epoch."""

    folder: Path
    unit: str

    def numbers(self) -> list[int]:
        """Those that have a file, intact or not; the latest first."""
        stems = (file.name.partition(".")[0] for file in self.folder.glob(f"{self.unit}-*"))
        return sorted({int(stem.rpartition("-")[2]) for stem in stems}, reverse=True)

    def find(self, number: int) -> Path | None:
        """The file of a checkpoint, if it is there and intact."""
        return sealed.find(self._path(number))

    def save(
        self,
        number: int,
        model: torch.nn.Module,
        optimiser: torch.optim.Optimizer | None,
        record: ArrayLike,
        keep: int | None = None,
    ) -> Path:
        """``record`` is any numbers on the training so far. Only the latest ``keep`` files stay."""
        tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
        for index, state in optimiser.state_dict()["state"].items() if optimiser else ():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in state.items()}
        tensors["record"] = torch.tensor(np.asarray(record, np.float64))
        own = {name: value.cpu().contiguous().clone() for name, value in tensors.items()}
        path = sealed.write(self._path(number), safetensors.torch.save(own))
        for old in self.numbers()[keep:] if keep else ():
            for file in self.folder.glob(f"{self._path(old).stem}.*"):
                file.unlink(missing_ok=True)
        return path

    def _path(self, number: int) -> Path:
        return self.folder / f"{self.unit}-{number:03}.safetensors"


def restore(
    path: Path, model: torch.nn.Module, optimiser: torch.optim.Optimizer | None = None
) -> np.ndarray:
    """Put a checkpoint's state into the model and the optimiser, and return its record."""
    tensors = safetensors.torch.load(path.read_bytes())
    weights: dict[str, torch.Tensor] = {}
    state: dict[int, dict[str, torch.Tensor]] = {}
    for name, value in tensors.items():
        match name.split("/"):
            case ["model", parameter]:
                weights[parameter] = value
            case ["optimiser", index, moment]:
                state.setdefault(int(index), {})[moment] = value
    model.load_state_dict(weights)
    if optimiser:
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return tensors["record"].numpy()


def read(path: Path) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """A checkpoint's weights, and its record."""
    arrays = safetensors.numpy.load(path.read_bytes())
    weights = {k.removeprefix("model/"): v for k, v in arrays.items() if k.startswith("model/")}
    return weights, arrays["record"]
