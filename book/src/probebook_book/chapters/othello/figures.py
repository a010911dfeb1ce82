"""The figures of the Othello chapter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle, Rectangle

from probebook.metrics.intervals import Estimate
from probebook.plotting import looks
from probebook.plotting.style import bars, legend_below, named_bars, panels, percent
from probebook_book.chapters.othello import records
from probebook_book.chapters.othello.game import SIDE, SQUARES, legal_moves
from probebook_book.chapters.othello.positions import flipped, moves_of
from probebook_book.chapters.othello.statistics import LABELLINGS

FELT = "#7FB38F"
# A disc's colour, and its letter with the colour of that.
DISCS = {
    "colours": {1: ("#111111", "", ""), -1: ("#FFFFFF", "", "")},
    "owners": {1: ("#F0E442", "M", "#111111"), -1: ("#882255", "Y", "#FFFFFF")},
}
_MODELS = {
    "trained": looks.backbone("pretrained") | {"label": "trained"},
    "untrained": looks.backbone("random-0") | {"label": "untrained"},
}
_HEADS = {"linear": looks.FAMILIES["linear"], "mlp": looks.HEADS["mlp"]}


def overview(scores: Mapping[str, Estimate], baselines: Mapping[str, float]) -> Figure:
    """Both heads under both labellings. The second is not named, as the reader is to guess it."""
    figure, ax = panels(1, 3.2, width=6)
    for place, label in enumerate(LABELLINGS):
        for shift, (kind, look) in zip((-0.17, 0.17), _HEADS.items(), strict=True):
            score, at = scores[f"{label}.{kind}"].value, place + shift
            drawn = ax.bar(at, score, 0.32, color=look["color"], label=look["label"])
            ax.bar_label(drawn, [f"{score:.1%}"], label_type="center", color="white", weight="bold")
        ends, level = [place - 0.42, place + 0.42], [baselines[label]] * 2
        ax.plot(ends, level, label="the moves alone", **looks.REFERENCE | {"color": "black"})
    ax.set_xticks([0, 1], ["Black and white", "Relabelled"])
    ax.set(ylabel="Squares read right", ylim=(0, 1))
    ax.xaxis.grid(False)
    percent(ax.yaxis)
    legend_below(figure)
    return figure


def rules(shown: Mapping[str, np.ndarray], move: int) -> Figure:
    """A position with its legal moves, and the next one with the discs that were flipped."""
    figure, (left, right) = panels(2, 3.4, width=6)
    (before, after), turn = shown["boards"][move : move + 2], shown["turn"][move]
    player, played = "Black" if turn == 1 else "White", shown["moves"][move + 1]
    _draw_board(left, before, "colours", f"{player} to move")
    _mark(left, legal_moves(before, np.array(turn)), marker="o", s=40, color="#D55E00")
    _draw_board(right, after, "colours", f"After {SQUARES[played]}")
    _frame(right, played)
    _mark(right, before * after == -1, marker="x", s=60, color="#D55E00", linewidths=2.5)
    return figure


def scan_by_layer(layers: pd.DataFrame, squares: pd.DataFrame, best: int) -> Figure:
    """The accuracy over all squares by layer, and that of each square at the ``best`` layer."""
    figure, (left, right) = panels(2, 3.5)
    for model, look in _MODELS.items():
        rows = layers[layers["model"] == model]
        left.errorbar(rows["layer"], rows["value"], bars(rows, "value"), **look)
    moves = layers.loc[layers["model"] == "moves", "value"].item()
    left.axhline(moves, label="the moves alone", **looks.REFERENCE)
    left.set(xlabel="Layer", ylabel="Squares read right", xticks=rows["layer"], ylim=(0.5, 1))
    left.set_title("All squares")
    percent(left.yaxis)
    own = squares[squares["layer"] == best]
    scores = own.set_index("label")["accuracy"][list(SQUARES)].to_numpy()
    right.imshow(scores.reshape(SIDE, SIDE), cmap="Purples", vmin=0.5, vmax=1)
    for square, score in enumerate(scores):
        ink = "white" if score > 0.8 else "black"
        right.text(*_place(square), f"{100 * score:.0f}", ha="center", va="center", color=ink)
    _label_board(right, f"Each square at layer {best} (%)")
    legend_below(figure)
    return figure


def xor(points: pd.DataFrame, square: str) -> Figure:
    """Test positions by the logits of two linear probes, and marked by the square's colour."""
    figure, ax = panels(1, 3.9, width=4.5)
    plum, brown = looks.CONDITIONS[2]["color"], looks.CONDITIONS[1]["color"]
    styles = {
        "black": {"marker": "^", "s": 18, "color": plum, "linewidths": 0},
        "white": {"marker": "s", "s": 12, "edgecolors": brown, "facecolors": "none"},
    }
    for colour, style in styles.items():
        own = points[points["colour"] == colour]
        ax.scatter(own["yours"], own["white_moves"], label=f"{square} is {colour}", **style)
    ax.axhline(0, **looks.REFERENCE)
    ax.axvline(0, **looks.REFERENCE)
    ax.set_xlabel(f"← {square} is mine   (logit)   {square} is yours →")
    ax.set_ylabel("← black moves   (logit)   white moves →")
    legend_below(figure)
    return figure


def over_training(curve: pd.DataFrame, moves_alone: float, square: str) -> Figure:
    """Legal play and the linear board, beside the MLP's gain on one square."""
    figure, (left, right) = panels(2, 3.6)
    _draw_curve(left, curve, "legal", looks.CONDITIONS[0] | {"label": "top move is legal"})
    _draw_curve(left, curve, "board", _HEADS["linear"] | {"label": "squares read right"})
    left.axhline(moves_alone, label="squares, from the moves alone", **looks.REFERENCE)
    left.set(title="Play, and the linear board", ylim=(0, 1.02))
    percent(left.yaxis)
    for (label, words), look in zip(LABELLINGS.items(), looks.CONDITIONS[1:], strict=False):
        _draw_curve(right, curve, f"{label}_gain", look | {"label": words}, 100)
    right.axhline(0, color=looks.GREY, linewidth=0.8)
    right.set(title=f"The MLP's gain on {square}", ylabel="Gain (points)")
    legend_below(figure, 3)
    return figure


def edit(flip: pd.DataFrame) -> Figure:
    """One row of the flips: the board and the model's top moves, without and with the edit."""
    figure, axes = panels(2, 3.9, width=6.4)
    owners, square = records.boards_of(flip)
    boards = {"none": owners, "probe": flipped(owners, square)}
    legal = moves_of(boards["probe"])[0]
    titles = "The game, and no edit", f"{SQUARES[square[0]]} flipped, and the edit"
    for ax, (name, board), title in zip(axes, boards.items(), titles, strict=True):
        _draw_board(ax, board[0], "owners", title)
        _frame(ax, square[0])
        _mark(ax, legal, marker="o", s=25, color="#111111", label="legal after the flip")
        ring = {"marker": "o", "s": 260, "facecolors": "none", "edgecolors": "#111111"}
        _mark(ax, records.marked(flip[name])[0], label="the model's top moves", **ring)
    legend_below(figure)
    return figure


def _draw_curve(ax: Any, curve: pd.DataFrame, name: str, look: looks.Look, scale: int = 1) -> None:
    places = range(len(curve))
    ax.errorbar(places, scale * curve[name], named_bars(curve, name, scale), **look)
    ax.set_xticks(places, curve["step"], size=8)
    ax.set_xlabel("Steps of training")


def _draw_board(ax: Any, board: np.ndarray, labelling: str, title: str) -> None:
    for square, owner in enumerate(board):
        x, y = _place(square)
        ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=FELT, edgecolor="#3F6B4E"))
        if owner:
            colour, letter, ink = DISCS[labelling][owner]
            ax.add_patch(Circle((x, y), 0.39, facecolor=colour, edgecolor="#111111", lw=0.6))
            ax.text(x, y, letter, ha="center", va="center", color=ink or colour, weight="bold")
    _label_board(ax, title)


def _label_board(ax: Any, title: str) -> None:
    ax.set_xticks(range(SIDE), list("abcdef"))
    ax.set_yticks(range(SIDE), list("123456"))
    ax.set(xlim=(-0.55, SIDE - 0.45), ylim=(SIDE - 0.45, -0.55), aspect="equal", frame_on=False)
    ax.set_title(title)
    ax.tick_params(length=0)
    ax.grid(False)


def _mark(ax: Any, squares: np.ndarray, **style: Any) -> None:
    ax.scatter(*_place(np.flatnonzero(squares)), zorder=3, **style)


def _frame(ax: Any, square: int) -> None:
    x, y = _place(square)
    ax.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, fill=False, edgecolor="#D55E00", lw=3))


def _place(square: Any) -> tuple[Any, Any]:
    return square % SIDE, square // SIDE
