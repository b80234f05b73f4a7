"""Played steps as a log."""

from typing import TYPE_CHECKING

import numpy as np

from tdlab.core.loop import Loop
from tdlab.envs.base import Environment
from tdlab.evaluation.playing import ACTION, NEXT_STATE, STATE, TERMINATED, TRUNCATED
from tdlab.util.output import writable, write_csv
from tdlab.util.types import FilePath

if TYPE_CHECKING:
    import pandas as pd


def check_path(path: FilePath) -> None:
    writable(path, (".csv", ".tsv"))


def log_frame(loop: Loop, env: Environment, path: FilePath | None) -> "pd.DataFrame":
    import pandas as pd

    from tdlab.views.frames import label_column

    log = loop.agent.log[: loop.agent.size]
    states = label_column(
        range(env.n_states or 0) if env.tiled else env.encoder(loop.world).labels()
    )
    frame = pd.DataFrame(
        {
            "episode": np.append(0, (log[:-1, TERMINATED] | log[:-1, TRUNCATED]).cumsum()),
            "state": states[log[:, STATE]],
            "action": label_column(env.actions.names)[log[:, ACTION]],
            "reward": loop.agent.rewards[: len(log)],
            "next_state": states[log[:, NEXT_STATE]],
            "terminated": log[:, TERMINATED] > 0,
            "truncated": log[:, TRUNCATED] > 0,
        }
    )
    if path is not None:
        write_csv(frame, path)
    return frame
