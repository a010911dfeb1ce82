"""The files in which the page's steps leave their records, and how they are read."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probebook.storage.runs import CONFIG, Run
from probebook_book.chapters.othello.board_probe import CODES, BoardProbe
from probebook_book.chapters.othello.game import EMPTY, SQUARES, Games
from probebook_book.chapters.othello.positions import Flips, Positions, Sample, chance_of_meeting
from probebook_book.chapters.othello.settings import OthelloSettings
from probebook_book.runner.records import Record

TRAINING, PLAY, HITS, SQUARE_HITS = "training.csv", "play.csv.gz", "hits.csv.gz", "centre.csv.gz"
PROBES, SHOWN = "probes.safetensors", "shown.safetensors"
DOSES, FLIPS = "doses.csv", "flips.csv.gz"
# A position is new if the network is less likely than this to have met its moves in training.
NEW = 0.01
Labelling = Callable[[Positions], pd.DataFrame]
_LETTERS = "y.m"


def name_of(labelling: str, model: str, layer: int) -> str:
    """A scanned probe's column in the hits, and the start of its arrays' names."""
    return f"{labelling}.{model}.layer{layer}"


def model_files(network: Any, settings: OthelloSettings) -> dict[str, bytes]:
    """All but the weights of each Hugging Face folder. The float16 weights open in float32."""
    from probebook_book.chapters.othello.network import new_tokenizer

    network.config.architectures, network.config.dtype = [type(network).__name__], "float32"
    with tempfile.TemporaryDirectory() as scratch:
        network.config.save_pretrained(scratch)
        new_tokenizer().save_pretrained(scratch)
        files = {path.name: path.read_bytes() for path in sorted(Path(scratch).iterdir())}
    return {
        f"{at}/{name}": each for at in settings.folders.values() for name, each in files.items()
    }


def of_training(checkpoints: Mapping[int, Path], settings: OthelloSettings) -> Record:
    """The losses, the kept weights, and the seconds that training took, whenever that was."""
    from probebook_book.runner.checkpoints import read

    rows, record = [], dict[str, Any]()
    for step, path in checkpoints.items():
        weights, (loss, seconds) = read(path)
        rows.append({"step": step, "loss": loss, "seconds": seconds})
        if folder := settings.folders.get(step):
            halves = {name: each.astype(np.float16) for name, each in weights.items()}
            record[f"{folder}/model.safetensors"] = halves
    entries = {
        "seconds": {"train_network": round(sum(row["seconds"] for row in rows), 1)},
        "weights": sum(each.size for each in weights.values()),
    }
    return record | {TRAINING: pd.DataFrame(rows[1:]), CONFIG: entries}


def of_sample(sample: Sample, settings: OthelloSettings) -> Record:
    """What the other records are counted against."""
    test, shown, games = sample.test, sample.shown, sample.test_games
    about = {"game": test.game, "move": test.move + 1, "passed": test.passed.astype(int)}
    counts = _counted("positions", games.turn != EMPTY, games, settings)
    parts, sizes = np.unique(sample.positions.split, return_counts=True)
    return {
        HITS: about,
        SQUARE_HITS: about,
        PLAY: {"game": np.arange(len(games.moves)) + settings.n_train + settings.n_validation}
        | counts,
        SHOWN: {
            "moves": games.moves[shown.game, shown.move],
            "boards": shown.boards.astype(np.int8),
            "turn": shown.turn.astype(np.int8),
        },
        CONFIG: {"positions": dict(zip(parts.tolist(), sizes.tolist(), strict=True))},
    }


def of_play(step: int, top: np.ndarray, games: Games, settings: OthelloSettings) -> Record:
    """In each test game, how many of the ``top`` tokens (games, moves) are legal moves."""
    legal = (games.legal & (np.arange(len(SQUARES)) == top[..., None])).any(axis=2)
    return {PLAY: _counted(f"step{step}", legal, games, settings)}


def _counted(
    name: str, marks: np.ndarray, games: Games, settings: OthelloSettings
) -> dict[str, np.ndarray]:
    new = chance_of_meeting(games, settings.steps * settings.batch_size) < NEW
    return {name: marks.sum(axis=1), f"{name}.new": (marks & new).sum(axis=1)}


def hits(name: str, said: np.ndarray, truth: np.ndarray) -> dict[str, np.ndarray]:
    """In each position, the number of squares that are read right, and that of discs."""
    right = said == truth
    return {name: right.sum(axis=1), f"{name}.discs": (right & (truth != EMPTY)).sum(axis=1)}


def coded(labels: pd.DataFrame) -> np.ndarray:
    """Boards of names as boards of −1, 0 and 1."""
    return np.column_stack([labels[square].map(CODES) for square in SQUARES])


def of_scans(
    scans: Mapping[str, Any],
    labelling: Labelling,
    sample: Sample,
    inputs: Callable[[Positions], Mapping[str, np.ndarray]],
) -> Record:
    """Each probe's hits and its reading of the shown game, and the trained model's probes."""
    label, split = labelling.__name__, sample.positions.split
    truth, shown = coded(labelling(sample.positions)), inputs(sample.shown)
    counts, weights = dict[str, np.ndarray](), dict[str, np.ndarray]()
    readings, layers = {}, []
    for model, Z in inputs(sample.positions).items():
        for layer in range(Z.shape[1]):
            name, probe = name_of(label, model, layer), BoardProbe.of_scan(scans[model], layer)
            said = probe.read(Z[:, layer])
            counts |= hits(name, said[split == "test"], truth[split == "test"])
            readings[name] = probe.read(shown[model][:, layer])
            if model == "trained":
                weights |= probe.arrays(name)
            score = (said == truth)[split == "validation"].mean()
            layers.append({"model": model, "layer": layer, "validation_accuracy": score})
    words = {model: {"notes": s.notes, "warnings": s.warnings} for model, s in scans.items()}
    return {
        HITS: counts,
        SHOWN: readings,
        PROBES: weights,
        f"layers.{label}.csv": pd.DataFrame(layers),
        f"squares.{label}.csv": scans["trained"].table[["label", "layer", "accuracy"]],
        CONFIG: {"scans": {label: words}},
    }


def best_layer(run: Run, labelling: str, model: str = "trained") -> int:
    """The scan's most accurate layer on the validation games."""
    rows = run.table(f"layers.{labelling}.csv").query("model == @model")
    return int(rows.set_index("layer")["validation_accuracy"].idxmax())


def of_audit(result: Any, labelling: Labelling) -> Record:
    """The audit's overall row, and its words."""
    label = labelling.__name__
    words = {name: getattr(result, name) for name in ("sentence", "notes", "warnings", "reach")}
    about = words | {"positions": len(result.Z)}
    return {f"audit.{label}.csv": result.verdicts[:1], CONFIG: {"audits": {label: about}}}


def of_heads(
    kind: str, probes: Sequence[Any], labelling: Labelling, test: Positions, Z: np.ndarray
) -> Record:
    """The hits of a probe for each square on the test features ``Z``; if linear, their weights."""
    name = f"{labelling.__name__}.{kind}"
    if kind == "linear":
        board = BoardProbe.of_logistic(probes)
        said, weights = board.read(Z), board.arrays(name)
    else:
        answers = {square: each.predict(Z) for square, each in zip(SQUARES, probes, strict=True)}
        said, weights = coded(pd.DataFrame(answers)), {}
    return {HITS: hits(name, said, coded(labelling(test))), PROBES: weights}


def of_checkpoint(
    step: int, found: Any, right: Mapping[str, np.ndarray], test: Positions, Z: np.ndarray
) -> Record:
    """The scan's hits on the test features ``Z``, and where each head has the square ``right``."""
    said, truth = BoardProbe.of_scan(found).read(Z), test.boards * test.turn[:, None]
    return {
        HITS: hits(f"owners.step{step}", said, truth),
        SQUARE_HITS: {f"{name}.step{step}": each.astype(int) for name, each in right.items()},
    }


def of_flips(flips: Flips, edits: Mapping[str, np.ndarray], lengths: np.ndarray) -> Record:
    """The test positions, and the top moves under each edit."""
    columns = describe_flips(flips) | {name: spelt(top) for name, top in edits.items()}
    return {FLIPS: columns, PROBES: {"lengths": lengths}}


def describe_flips(flips: Flips) -> dict[str, Any]:
    """A board has a letter for each square: ``m`` for mine, ``y`` for yours, or a full stop."""
    return {
        "game": flips.positions.game,
        "move": flips.positions.move + 1,
        "board": ["".join(_LETTERS[owner + 1] for owner in board) for board in flips.owners],
        "square": [SQUARES[square] for square in flips.square],
    }


def boards_of(flips: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The owners and the flipped square in each row of that table."""
    owners = [[_LETTERS.index(letter) - 1 for letter in board] for board in flips["board"]]
    return np.array(owners), np.array([SQUARES.index(name) for name in flips["square"]])


def spelt(moves: np.ndarray) -> list[str]:
    """Sets of moves (positions, squares) as texts such as ``c2 b3``."""
    return [" ".join(SQUARES[square] for square in np.flatnonzero(row)) for row in moves]


def marked(texts: pd.Series) -> np.ndarray:
    """The other way round."""
    return np.array([[square in text for square in SQUARES] for text in texts])
