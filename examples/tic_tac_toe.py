"""Tic-tac-toe by self-play. A board is nine cells, row by row: 1 for X, -1 for O, 0 if free.

To play against it:
    tdlab train examples/tic_tac_toe.py:game --save game.tdlab
    tdlab play game.tdlab --env examples/tic_tac_toe.py:game --show examples/tic_tac_toe.py:picture
"""

import tdlab as td

LINES = ((0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6))


def player(board):
    return sum(board)  # X is player 0, and moves first.


def is_free(board, cell):
    return board[cell] == 0


def outcomes(board, cell):
    mark = 1 - 2 * player(board)
    board = (*board[:cell], mark, *board[cell + 1 :])
    has_won = any(board[a] == board[b] == board[c] == mark for a, b, c in LINES)
    yield 1.0, board, mark * has_won, has_won or all(board)  # The reward is X's.


def picture(board):
    marks = [{1: "X", -1: "O", 0: cell}[mark] for cell, mark in enumerate(board)]
    return "{} {} {}\n{} {} {}\n{} {} {}".format(*marks)


game = td.MDP.from_outcomes(
    outcomes, start=(0,) * 9, actions=9, allowed=is_free, player=player, gamma=1, name="tic-tac-toe"
)

if __name__ == "__main__":
    run = td.train(game, seed=0)
    print(run, run.grade(), sep="\n\n")
