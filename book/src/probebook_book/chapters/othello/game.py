"""Othello on a 6 × 6 board, for many games at once.

Squares are numbered row by row: a1 is 0, f1 is 5 and f6 is 35. Inside this module a set of squares
is one integer, with a bit for each.
"""

from dataclasses import dataclass

import numpy as np

SIDE = 6
SQUARES = tuple(f"{column}{row}" for row in "123456" for column in "abcdef")
MOST_MOVES = len(SQUARES) - 4
BLACK, EMPTY, WHITE = 1, 0, -1
NO_MOVE = -1

_BITS = np.int64(1) << np.arange(len(SQUARES))


@dataclass(frozen=True)
class Games:
    """Each array has a row for each game and a column for each move, and tells what follows it.

    ``moves`` holds squares, and ``NO_MOVE`` once a game is over. ``boards`` (games, moves, squares)
    holds colours. ``turn`` is the colour that moves next, and ``legal`` (games, moves, squares)
    where it may. A player without a move passes, so a colour can have two turns in a row. When
    neither has a move, ``turn`` is ``EMPTY``.
    """

    moves: np.ndarray
    boards: np.ndarray
    turn: np.ndarray
    legal: np.ndarray

    @property
    def texts(self) -> list[str]:
        """The games as the model reads them, such as ``c2 b2``."""
        return [" ".join(SQUARES[move] for move in row[row != NO_MOVE]) for row in self.moves]


def random_games(count: int, rng: np.random.Generator) -> Games:
    """Games in which every move is drawn evenly from the legal ones."""
    mine, yours = np.full(count, _named("d3", "c4")), np.full(count, _named("c3", "d4"))
    turn, options = np.full(count, BLACK, np.int8), _options(mine, yours)
    history = []
    for _ in range(MOST_MOVES):
        move = (rng.random((count, len(SQUARES))) + _unpacked(options)).argmax(axis=1)
        placed = _BITS[move] & options
        flipped = _flipped(placed, mine, yours)
        mover, other = mine | placed | flipped, yours & ~flipped
        passes = _options(other, mover) == 0
        mine, yours = np.where(passes, mover, other), np.where(passes, other, mover)
        turn, options = np.where(passes, turn, -turn), _options(mine, yours)
        board = turn[:, None] * _unpacked(mine) - turn[:, None] * _unpacked(yours)
        made = np.where(placed != 0, move, NO_MOVE)
        history.append((made, board, np.where(options != 0, turn, EMPTY), _unpacked(options)))
    return Games(*(np.stack(each, axis=1) for each in zip(*history, strict=True)))


def legal_moves(boards: np.ndarray, turn: np.ndarray) -> np.ndarray:
    """Where the colour ``turn`` (...) may move on ``boards`` (..., squares)."""
    owners = boards * turn[..., None]
    return _unpacked(_options((owners == 1) @ _BITS, (owners == -1) @ _BITS))


def _named(*names: str) -> np.int64:
    return _BITS[[SQUARES.index(name) for name in names]].sum()


def _unpacked(squares: np.ndarray) -> np.ndarray:
    return (squares[..., None] & _BITS) != 0


_ALL = _named(*SQUARES)
# By the step in columns: a step to the right never ends in column a, nor one to the left in f.
_REACHABLE = {
    -1: _named(*(name for name in SQUARES if name[0] != "f")),
    0: _ALL,
    1: _named(*(name for name in SQUARES if name[0] != "a")),
}
_DIRECTIONS = [(rows, columns) for rows in (-1, 0, 1) for columns in (-1, 0, 1) if rows or columns]


def _stepped(squares: np.ndarray, direction: tuple[int, int]) -> np.ndarray:
    rows, columns = direction
    shift = rows * SIDE + columns
    return (squares << shift if shift > 0 else squares >> -shift) & _REACHABLE[columns]


def _run(starts: np.ndarray, discs: np.ndarray, direction: tuple[int, int]) -> np.ndarray:
    """Those ``discs`` that follow one of ``starts`` in an unbroken line."""
    run = np.zeros_like(starts)
    for _ in range(SIDE - 2):
        run = _stepped(starts | run, direction) & discs
    return run


def _options(mine: np.ndarray, yours: np.ndarray) -> np.ndarray:
    """The empty squares at the end of a line of your discs that begins at one of mine."""
    ends = np.zeros_like(mine)
    for direction in _DIRECTIONS:
        ends |= _stepped(_run(mine, yours, direction), direction)
    return ends & ~(mine | yours)


def _flipped(placed: np.ndarray, mine: np.ndarray, yours: np.ndarray) -> np.ndarray:
    flipped = np.zeros_like(mine)
    for direction in _DIRECTIONS:
        run = _run(placed, yours, direction)
        flipped |= np.where(_stepped(run, direction) & mine, run, 0)
    return flipped
