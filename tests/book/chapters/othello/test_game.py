"""The engine against a second one that walks the board square by square."""

import numpy as np
import pytest

from probebook_book.chapters.othello.game import (
    BLACK,
    EMPTY,
    NO_MOVE,
    SQUARES,
    WHITE,
    legal_moves,
    random_games,
)

START = {"c3": WHITE, "d4": WHITE, "d3": BLACK, "c4": BLACK}


def captured(board, square, colour):
    if square in board:
        return []
    found = []
    for right in (-1, 0, 1):
        for down in (-1, 0, 1):
            line, at = [], square
            while board.get(at := chr(ord(at[0]) + right) + chr(ord(at[1]) + down)) == -colour:
                line.append(at)
            if board.get(at) == colour:
                found += line
    return found


def options(board, colour):
    return [square for square in SQUARES if captured(board, square, colour)]


@pytest.fixture(scope="module")
def games():
    return random_games(300, np.random.default_rng(0))


def test_every_position_agrees_with_the_plain_engine(games):
    passes = early_ends = 0
    for number, text in enumerate(games.texts):
        board, colour = dict(START), BLACK
        for at, square in enumerate(text.split()):
            assert square in options(board, colour)
            board |= dict.fromkeys([square, *captured(board, square, colour)], colour)
            if options(board, -colour):
                colour = -colour
            elif options(board, colour):
                passes += 1
            else:
                colour = EMPTY
            assert games.boards[number, at].tolist() == [board.get(s, EMPTY) for s in SQUARES]
            assert games.turn[number, at] == colour
            legal = [SQUARES[each] for each in np.flatnonzero(games.legal[number, at])]
            assert legal == (options(board, colour) if colour else [])
        assert colour == EMPTY
        early_ends += NO_MOVE in games.moves[number]
    assert passes > 20 and early_ends > 2


def test_legal_moves_follow_from_a_board_and_a_turn(games):
    assert np.array_equal(legal_moves(games.boards, games.turn), games.legal)


def test_black_opens_evenly_with_one_of_four_moves():
    openings = random_games(4000, np.random.default_rng(1)).moves[:, 0]
    squares, counts = np.unique(openings, return_counts=True)
    assert [SQUARES[square] for square in squares] == ["c2", "b3", "e4", "d5"]
    assert counts.min() > 900
