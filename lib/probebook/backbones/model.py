"""What text and image models share: trained or random weights, and a forward pass over them."""

import copy
import gc
import hashlib
import operator
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import torch
import transformers

from probebook.backbones import adapters, large, views
from probebook.backbones.errors import ModelError, explaining
from probebook.backbones.forward import ForwardPass
from probebook.backbones.hooks import Inputs
from probebook.backbones.loading import load_network
from probebook.backbones.precision import has_bfloat16
from probebook.backbones.sites import TRIAL_FAILURES
from probebook.backbones.sources import Source
from probebook.backbones.stored import Stored
from probebook.storage import sealed

# By kind, revision and seed, so that finding a random model's features need not draw it again.
_DIGESTS: dict[tuple[str, str, int], str] = {}
# The model that ``reusing`` holds, if any. It has at most so many weights.
_HELD: dict[tuple, Any] = {}
_MOST_HELD = 200_000_000
# The encoder-decoders whose encoder can be saved alone, by a class of its own.
_ENCODER_ALONE = re.compile(r"(T5|MT5|UMT5|LongT5|SwitchTransformers|T5Gemma)EncoderModel")


@dataclass
class Model(ABC):
    """A model whose weights are loaded only when they are needed.

    Of a model with several parts, such as CLIP, ``config`` and ``network`` are those of the part
    that ``reads`` our kind of input. ``safetensors_only`` refuses pickled weights.

    A large model runs on ``Stored`` weights, and with only the blocks that a pass needs.
    """

    reads: ClassVar[str]
    input_name: ClassVar[str]
    spare_first: ClassVar[bool]  # whether the first position stays in float32
    cached: ClassVar[bool] = True  # whether its revision names all that it computes

    name: str
    revision: str
    source: Source = field(repr=False)
    random_seed: int | None
    safetensors_only: bool
    whole_config: Any
    _passes: dict[tuple, ForwardPass] = field(init=False, default_factory=dict, repr=False)

    def __post_init__(self) -> None:
        """Refuse a model here, since cached features are read without its weights."""
        if self._encoder_class:
            self.whole_config.is_encoder_decoder = True
        if self.source.adapter is not None:
            adapters.check_adapter(self.source)
            if self.source.adapter.get("task_type") == "SEQ_CLS":
                adapters.describe_classifier(self.whole_config, self._adapter_weights())
        elif adapters.adapter_names(adapters.stored_names(self.source.folder)):
            self.pretrained()  # Only loading shows whether the architecture has a use for them.

    @property
    @abstractmethod
    def config(self) -> Any:
        """The configuration of ``network``."""

    @property
    @abstractmethod
    def layer_count(self) -> int:
        """The embedding output, and one layer for each block."""

    @abstractmethod
    def trial(self) -> Inputs:
        """One small example."""

    @cached_property
    def network(self) -> Any:
        """The part that reads our inputs, with dropout off, and all in memory in float32."""
        return self._built(stored=False)

    @cached_property
    def is_large(self) -> bool:
        """Whether its weights are too many to hold in float32."""
        return views.is_large(self._outline(None))

    @property
    def frozen(self) -> Any:
        """What a pass runs: the ``network``, unless it is large and nobody has asked for that."""
        return self._stored if self._is_stored else self.network

    @cached_property
    def weights_digest(self) -> str:
        """The SHA-256 of all parameters. Those of a large, untrained model need not be drawn."""
        if self.random_seed is None:
            return _digest(self.frozen if self.source.adapter is None else self.network)
        if (key := (self.reads, self.revision, self.random_seed)) not in _DIGESTS:
            versions = [torch.__version__, transformers.__version__]
            _DIGESTS[key] = (
                sealed.key(drawn_by=versions) if self.is_large else _digest(self.network)
            )
        return _DIGESTS[key]

    def forward_pass(
        self,
        device: torch.device,
        most_passes: int = 1,
        precision: str = "float32",
        depth: int | None = None,
    ) -> ForwardPass:
        """The network, ready to give the layers before ``depth``. The latest is kept."""
        stored = self._is_stored
        if not stored or depth is None or depth >= self.layer_count:
            depth = None
        key = device, most_passes, precision, depth, stored, torch.get_num_threads()
        if key not in self._passes:
            if precision == "bfloat16" and not has_bfloat16(str(device)):
                raise ModelError(
                    "A worker without bfloat16 instructions has joined the run. Remove it and run "
                    "again to resume, or run again to compute all in float32."
                )
            self._forget_passes()
            network, trial = self.frozen, self.trial()
            options = (
                trial,
                device,
                most_passes,
                precision,
                self.spare_first,
                stored,
                self.unchanged,
            )
            try:
                forward = self._shallow_pass(network, depth, options) if depth else None
                forward = forward or ForwardPass(
                    views.view(network) if stored else network, *options
                )
            except TRIAL_FAILURES as error:
                raise self.refusal(f"a trial ended with this error: {error}") from error
            # Keys and values are of no use after a pass, unless later blocks borrow them.
            if getattr(self.config, "use_cache", 0) and not getattr(
                self.config, "num_kv_shared_layers", 0
            ):
                forward.network.config.use_cache = False
            self._passes[key] = forward
        return self._passes[key]

    @property
    def unchanged(self) -> Callable[[], AbstractContextManager[None]]:
        """For a block within which the files that a large model reads must be its revision's.

        It does not refer to the model, whose passes hold it: a cycle would keep the weights alive.
        """
        reads_files = self.cached and self.random_seed is None and self.is_large
        return (self.source.base or self.source).unchanged if reads_files else nullcontext

    def release(self) -> None:
        """Let go of the weights. They are loaded again if they are needed."""
        for name in ("network", "_stored"):
            vars(self).pop(name, None)
        self._forget_passes()

    def chosen_device(self, name: str) -> str:
        """Where it runs if the user asks for this device."""
        return name

    def refusal(self, reason: str) -> ModelError:
        """The error for a model that would give no features, or wrong ones."""
        return ModelError(f"model {self.name!r} cannot give features of {self.reads}: {reason}")

    @property
    def _seed(self) -> int:
        """torch takes no NumPy integer."""
        return operator.index(self.random_seed or 0)

    @property
    def _is_stored(self) -> bool:
        return "network" not in vars(self) and self.is_large

    @cached_property
    def _stored(self) -> Any:
        return self._built(stored=True)

    def _built(self, stored: bool) -> Any:
        let_go()
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self._seed)
            trained = self.random_seed is None
            whole = self.pretrained(in_memory=not stored) if trained else self._random(stored)
        network = part_of(whole, self.config)
        if self.config.is_encoder_decoder and self.reads == "texts":
            network = network.get_encoder()
        needs = getattr(network, "main_input_name", self.input_name)
        if self.input_name not in needs:
            raise self.refusal(f"it takes {needs}.")
        return network.eval()

    def _shallow_pass(self, whole: Any, depth: int, options: tuple) -> ForwardPass | None:
        """A pass without the later blocks, if a trial shows that the network runs that way."""
        network = views.view(whole)
        if (blocks := views.cut(network, self.layer_count - 1, depth)) is None:
            return None
        try:
            forward = ForwardPass(network, *options)
        except TRIAL_FAILURES:
            return None
        forward.is_cut = True
        return forward if forward.sites.blocks == blocks else None

    def _forget_passes(self) -> None:
        on_gpu = any(each.device.type != "cpu" for each in self._passes.values())
        self._passes.clear()
        if on_gpu:
            gc.collect()  # Whatever comes next needs that memory.

    @property
    def _loader(self) -> Any:
        if type(self.whole_config) in transformers.MODEL_MAPPING or self.reads == "texts":
            return transformers.AutoModel
        return transformers.AutoModelForImageTextToText  # a pair of models, such as TrOCR

    @property
    def _encoder_class(self) -> Any:
        """The class that saved the model, if it is an encoder without its decoder."""
        names = filter(_ENCODER_ALONE.fullmatch, self.whole_config.architectures or ())
        return next((getattr(transformers, name) for name in names), None)

    def _adapter_weights(self) -> adapters.Weights:
        if self.source.adapter is None:
            return {}
        return adapters.read_adapter(self.source, self.safetensors_only)

    def _outline(self, loader: Any) -> Any:
        """The architecture without any weights."""
        config = copy.deepcopy(self.whole_config)
        with explaining(self.name), torch.device("meta"):
            return (loader or self._loader).from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )

    def _random(self, stored: bool) -> Any:
        """Built anew: re-initialising a loaded model can leave its weights as they were."""
        with explaining(self.name):
            if not self.is_large:
                network = self._loader.from_config(
                    self.whole_config, dtype=torch.float32, trust_remote_code=False
                )
                adapters.fit_vocabulary(network, self._adapter_weights())
                return network
            adapters.fit_vocabulary(outline := self._outline(None), self._adapter_weights())
            weights = large.Draws(outline, self._seed).weights()
            if not stored:
                weights = {name: _values(each) for name, each in weights.items()}
            with _quietly():
                return large.assemble(type(outline), outline.config, weights)[0]

    def pretrained(self, loader: Any = None, in_memory: bool = False) -> Any:
        """The whole trained model, with its adapter, and any head of ``loader``.

        A large one has ``Stored`` weights, unless they must be ``in_memory``.
        """
        let_go()
        adapter, unused = self._adapter_weights(), self._unused(loader)
        stored = not in_memory and self.is_large and adapters.can_stay_apart(self.source, adapter)
        with _quietly():
            network, report = self._load(loader, stored)
        if stray := adapters.adapter_names(report["unexpected_keys"]):
            raise ModelError(
                f"model {self.name!r} has an adapter's weights in its checkpoint, such as "
                f"{stray[0]}, and would run without them. Merge them before you save the model "
                "(in peft, merge_and_unload), or save the adapter with peft's save_pretrained."
            )
        lacking = set(report["missing_keys"]) - set(adapter)
        if missing := sorted(name for name in lacking if not unused(name)):
            lacks = "no such head: it has no weights" if loader else "no weights"
            raise ModelError(f"model {self.name!r} has {lacks} for {', '.join(missing[:3])}.")
        if self.source.adapter is not None:
            adapters.merge_adapter(network, self.source, adapter, unused)
        return network

    def _unused(self, loader: Any) -> Callable[[str], bool]:
        """A test for the names of weights that features do not depend on. A head may."""
        decoder = ("decoder.", "model.decoder.") if self.whole_config.is_encoder_decoder else ()
        return lambda name: not loader and ("pooler" in name or name.startswith(decoder))

    def _load(self, loader: Any, stored: bool) -> tuple[Any, dict[str, Any]]:
        config, kind = self.whole_config, None
        if loader is None and self._encoder_class:
            kind, config = self._encoder_class, copy.deepcopy(config)
            config.is_encoder_decoder = False
        if stored and (files := self._plain_files()):
            if kind is None:
                outline = self._outline(loader)
                kind, config = type(outline), outline.config
            with self.unchanged(), explaining(self.name):
                return large.assemble(kind, config, large.checkpoint_weights(files))
        return load_network(
            kind or loader or self._loader,
            self.source,
            config=config,
            dtype=torch.float32,
            use_safetensors=self.safetensors_only or None,
        )

    def _plain_files(self) -> list[Path]:
        """The checkpoint's files, unless only transformers' own loader can read or refuse them."""
        special = "quantization_config", "transformers_weights"
        if any(getattr(self.whole_config, name, None) for name in special):
            return []
        files = (self.source.base or self.source).weight_files()
        pickles = [file for file in files if file.suffix == ".bin"]
        if pickles and (self.safetensors_only or not all(map(zipfile.is_zipfile, pickles))):
            return []
        return files


Opened = TypeVar("Opened", bound=Model)


@contextmanager
def reusing(opened: Opened) -> Iterator[Opened]:
    """The model, or else the same one as the last such block left it, with its weights ready.

    Only a small model on the CPU is held, and only until any network is built. A thread takes it
    for itself.
    """
    key = type(opened), opened.name, opened.revision, opened.random_seed
    model = _HELD.pop(key, opened)
    yield model
    if model.cached and "network" in vars(model):
        weights = list(model.network.parameters())
        if all(each.is_cpu for each in weights) and sum(map(torch.numel, weights)) <= _MOST_HELD:
            let_go()
            _HELD[key] = model


def let_go() -> None:
    """Free the model that ``reusing`` holds."""
    _HELD.clear()


@contextmanager
def _quietly() -> Iterator[None]:
    """The loader reports every unused weight of the task head. Missing ones are what matters."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)


def part_of(whole: Any, config: Any) -> Any:
    """The outermost module that has this kind of configuration."""
    parts = (each for each in whole.modules() if type(getattr(each, "config", 0)) is type(config))
    return next(parts, whole)


def _digest(network: Any) -> str:
    digest = hashlib.sha256()
    for _, parameter in sorted(network.named_parameters()):
        digest.update(_values(parameter).cpu().numpy().tobytes())
    return digest.hexdigest()


def _values(weight: torch.Tensor) -> torch.Tensor:
    return weight.widened() if isinstance(weight, Stored) else weight.detach()
