"""The built-in tasks that need exploring."""

import pytest

import tdlab as td


@pytest.mark.parametrize(("name", "optimum"), [("riverswim", 14.1269), ("deepsea", 0.7385)])
def test_optima(name, optimum):
    assert td.solve(name).value == pytest.approx(optimum, abs=5e-5)


def test_riverswim_s_length_and_time_limit():
    env = td.make("riverswim", length=6)
    assert (list(env.states), env.time_limit) == (list(range(6)), 500)


def test_deepsea_s_seed_changes_the_path_and_not_its_worth():
    one, same, other = (
        td.solve(td.make("deepsea", size=10, map_seed=k), gamma=1) for k in (1, 1, 2)
    )
    assert one.value == other.value == pytest.approx(0.99)
    paths = [[best.act((i, i)) for i in range(10)] for best in (one, same, other)]
    assert paths[0] == paths[1] != paths[2]


@pytest.mark.parametrize(("name", "option"), [("riverswim", "length"), ("deepsea", "size")])
def test_bad_sizes(name, option):
    with pytest.raises(td.TdlabError, match=option):
        td.make(name, **{option: 0})
