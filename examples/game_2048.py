"""2048, learned by TD(0) on afterstates with an n-tuple network (Szubert and Jaskowski, 2014).

A board is four rows. A row is a 16-bit number with four bits a cell, where k stands for the tile
2 ** k. The afterstate is the board once it has slid, and before the new tile appears.
"""

import sys

import numpy as np

import tdlab as td

LEFT, RIGHT, UP, DOWN = range(4)
# Three cells have 4,096 values. A little more keeps common weights apart in the processor's cache.
STRIDE = 4096 + 16


def slide_row(row):
    """Return a row slid toward its lowest cell, and the points that this scores."""
    tiles = [tile for shift in (0, 4, 8, 12) if (tile := row >> shift & 15)]
    slid = points = shift = 0
    while tiles:
        tile = tiles.pop(0)
        if tiles and tiles[0] == tile and tile < 15:
            tile = tiles.pop(0) + 1
            points += 2**tile
        slid, shift = slid | tile << shift, shift + 4
    return slid, points


def reverse(row):
    return (row & 0xF) << 12 | (row & 0xF0) << 4 | row >> 4 & 0xF0 | row >> 12


def mirrored(board):
    a, b, c, d = board
    return reverse(a), reverse(b), reverse(c), reverse(d)


def transposed(board):
    """Swap the off-diagonal cells of each 2 x 2 block, and then the off-diagonal blocks."""
    a, b, c, d = board
    a, b = a & 0x0F0F | (b & 0x0F0F) << 4, a >> 4 & 0x0F0F | b & 0xF0F0
    c, d = c & 0x0F0F | (d & 0x0F0F) << 4, c >> 4 & 0x0F0F | d & 0xF0F0
    a, c = a & 0xFF | (c & 0xFF) << 8, a >> 8 | c & 0xFF00
    b, d = b & 0xFF | (d & 0xFF) << 8, b >> 8 | d & 0xFF00
    return a, b, c, d


# For every row: its points, and what it becomes when slid left and when slid right.
SLID_LEFT, POINTS = np.array([slide_row(row) for row in range(2**16)], np.int32).T.copy()
SLID = np.array([SLID_LEFT, reverse(SLID_LEFT[reverse(np.arange(2**16))])], np.uint16)


def slide(board, move):
    """The certain part of a move. Columns slide as the rows of the transposed board."""
    a, b, c, d = transposed(board) if move >= UP else board
    way = move % 2
    slid = int(SLID[way, a]), int(SLID[way, b]), int(SLID[way, c]), int(SLID[way, d])
    points = int(POINTS[a]) + int(POINTS[b]) + int(POINTS[c]) + int(POINTS[d])
    return transposed(slid) if move >= UP else slid, points


def legal(board, move):
    return slide(board, move)[0] != board


def with_new_tile(board, rng):
    """Put a 2, or one time in ten a 4, in an empty cell."""
    row, shift = divmod(4 * rng.integers(16), 16)
    while board[row] >> shift & 15:
        row, shift = divmod(4 * rng.integers(16), 16)
    tile = (2 if rng.random() < 0.1 else 1) << shift
    a, b, c, d = board
    return (
        a | tile * (row == 0),
        b | tile * (row == 1),
        c | tile * (row == 2),
        d | tile * (row == 3),
    )


def start(rng):
    return with_new_tile(with_new_tile((0, 0, 0, 0), rng), rng)


def step(board, move, rng):
    board, points = slide(board, move)
    board = with_new_tile(board, rng)
    goes_on = legal(board, LEFT) or legal(board, UP) or legal(board, RIGHT) or legal(board, DOWN)
    return board, points, not goes_on


def network(cells):
    """Four tables, indexed by the first `cells` cells of 012345, 456789, 012456 and 45689a."""
    lines = 16 ** (cells - 3)

    def index(table, three_cells, more):
        return (table * lines + (more & lines - 1)) * STRIDE + (three_cells & 0xFFF)

    def tuples(a, b, c):
        return (
            index(0, a, a >> 12 | (b & 0xFF) << 4),
            index(1, b, b >> 12 | (c & 0xFF) << 4),
            index(2, a, b),
            index(3, b, c),
        )

    def both_ways_up(board):
        a, b, c, d = board
        return tuples(a, b, c) + tuples(d, c, b)

    def indices(board):
        """The board's eight symmetries share the tables, so 32 weights make up its value."""
        turned = transposed(board)
        as_it_is = both_ways_up(board) + both_ways_up(mirrored(board))
        return as_it_is + both_ways_up(turned) + both_ways_up(mirrored(turned))

    return td.Lookup(indices, 4 * lines * STRIDE)


RULES = {"start": start, "actions": range(4), "allowed": legal, "gamma": 1, "time_limit": 100_000}
game = td.simulator(step, after=slide, features=network(6), name="2048", **RULES)
# On afterstates, greedy Sarsa is the TD(0) of the papers.
TD0 = td.Sarsa(alpha=0.1, epsilon=0)

# Smaller tuples, optimism and a falling step size pass a score of 66,000 in far less time.
quick_game = td.simulator(step, after=slide, features=network(5), name="2048", **RULES)
QUICK = td.Sarsa(alpha=td.Linear(0.4, 0.02), epsilon=0, initial=20_000)
QUICK_MOVES = 100_000_000

if __name__ == "__main__":
    games = int(sys.argv[1]) if sys.argv[1:] else 10_000
    run = td.train(game, TD0, episodes=games, seed=0)
    for tenth, scores in enumerate(np.array_split(run.returns, 10), start=1):
        print(f"up to game {games * tenth // 10:7,}: mean score {scores.mean():7,.0f}")
    print(f"{run.steps:,} moves in {run.seconds:.1f} s")
