"""Generated expressions, compiled, against the same expressions in plain Python."""

import itertools
import math
import random

import numpy as np
import pytest

import tdlab as td
from tdlab.errors import CompileError
from tdlab.jit.compiler import kernel

WHOLE = [0, 1, -1, 2, -3, 7, 10, 63, 64, 3**20, 2**53 + 1, -(2**62), 2**63 - 1, -(2**63)]
REAL = [
    0.0,
    -0.0,
    0.5,
    2.5,
    -1.5,
    2.675,
    0.1,
    3.0,
    1e-200,
    2.0**53,
    1e19,
    1e300,
    math.inf,
    math.nan,
]
# By the type of their result. Each capital is a place for an operand: whole, real or any number.
FORMS = {
    "W": [
        *(f"(W {sign} W)" for sign in "+ - * // % & | ^ >>".split()),  # noqa: SIM905
        *("(W ** (W % 70 - 2))", "(W << W % 70 - 2)", "(-W)", "(~(W + 0))", "(+W)", "abs(W)"),
        *("int(N)", "round(N)", "round(W, W % 5 - 2)", "math.floor(N)", "math.ceil(N)"),
        *("max(W, W)", "min((W, W))", "sum((i, j, i))", "divmod(W, W)[1]", "(W if N else W)"),
        *(f"(N {sign} N)" for sign in ("==", "!=", "<", "<=", ">", ">=")),
    ],
    "R": [
        *(f"(R {sign} N)" for sign in ("+", "-", "*", "/", "//", "%", "**")),
        *("(N / N)", "(N // R)", "(N ** R)", "(R ** 2)", "(R ** 3)", "(R ** 0.5)", "(W ** -2)"),
        *("float(N)", "abs(R)", "(-R)", "round(R, 2)", "round(R, W % 30 - 3)", "sum((x, y, x))"),
        *("max(R, R)", "min(R, R, R)", "max([x, y])", "math.pow(N, N)", "math.log(N, N)"),
        *("math.hypot(N, N)", "math.atan2(N, N)"),
        *(f"math.{f}(N)" for f in ("sqrt", "exp", "log", "log1p", "sin", "acos", "tanh", "gamma")),
    ],
}
LEAVES = {"W": ["i", "j", "i", "j", "(x > y)", "3"], "R": ["x", "y"]}


def filled(form, rng, depth):
    """Put an operand in each of a form's places."""

    def operand(kind):
        kind = rng.choice("WR") if kind == "N" else kind
        if depth and rng.random() < 0.5:
            return filled(rng.choice(FORMS[kind]), rng, depth - 1)
        return rng.choice(LEAVES[kind])

    return "".join(operand(letter) if letter in "WRN" else letter for letter in form)


def generated(seed):
    """Return expressions, and a function that gives the k-th as (whole, real)."""
    rng = random.Random(seed)
    kinds = [(kind, form) for kind, forms in FORMS.items() for form in forms]
    kinds = [(kind, filled(form, rng, 0)) for kind, form in kinds] + [
        (kind, filled(form, rng, 2)) for kind, form in rng.sample(kinds, 12)
    ]
    lines = ["def evaluate(k, i, j, x, y):"]
    for k, (kind, text) in enumerate(kinds):
        lines += [f"    if k == {k}: return " + (f"{text}, 0.0" if kind == "W" else f"0, {text}")]
    scope = {"math": math, "__name__": "generated"}
    exec("\n".join([*lines, "    return 0, 0.0"]), scope)
    return [text for _, text in kinds], scope["evaluate"]


def operands(rng):
    """Yield awkward numbers, and then ordinary ones."""
    for _ in range(150):
        yield *rng.choices(WHOLE, k=2), *rng.choices(REAL, k=2)
    for _ in range(150):
        yield (
            rng.randint(-9, 9),
            rng.randint(-9, 9),
            rng.uniform(-1, 9),
            rng.randint(-999, 999) / 200,
        )


def outcome(function, *args):
    try:
        whole, real = function(*args)
    except (ArithmeticError, ValueError, TypeError) as error:
        return type(error)
    return int(whole), repr(real * 1.0)


@pytest.mark.parametrize("seed", [0])
def test_generated_expressions_give_python_s_result_or_an_error(seed):
    texts, evaluate = generated(seed)
    compiled = kernel(eval("lambda k, i, j, x, y: f(k, i, j, x, y)", {"f": evaluate}))
    compiled(0, 0, 0, 0.0, 0.0)
    cases, refused = [], 0
    for (k, text), numbers in itertools.product(enumerate(texts), operands(random.Random(seed))):
        got = outcome(compiled, k, *numbers)
        if got is CompileError:
            refused += 1
            assert "**" in text or "<<" in text or not all(abs(n) < 10 for n in numbers), text
            continue
        assert got == outcome(evaluate, k, *numbers), (text, numbers)
        if isinstance(got, tuple) and math.isfinite(float(got[1])):
            cases.append((k, *numbers))
    assert refused < len(cases) / 15

    cases = random.Random(seed).sample(cases, 2000)
    whole, real = np.array([case[:3] for case in cases]), np.array([case[3:] for case in cases])

    def step(state, action, rng):
        n = rng.integers(len(whole))
        k, i, j = int(whole[n, 0]), int(whole[n, 1]), int(whole[n, 2])
        results = evaluate(k, i, j, float(real[n, 0]), float(real[n, 1]))
        return state, results[0] % 1009 + math.atan(results[1]), True

    env = td.simulator(step, start=0, actions=[0])
    fast, plain = (
        td.train(env, td.QLearning(), episodes=3000, seed=seed, compiled=c) for c in (True, False)
    )
    assert list(fast.returns) == list(plain.returns)
