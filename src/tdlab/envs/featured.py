"""Features for a model, whose states are listed. Each state's are computed once, in Python."""

import numpy as np

from tdlab.envs.base import Environment
from tdlab.envs.models.mdp import MDP
from tdlab.errors import TdlabError
from tdlab.features.encoder import Encoder
from tdlab.features.encoding import Points, plan_encoding
from tdlab.features.functions import measured
from tdlab.features.maps import FeatureMap, Listed
from tdlab.features.spaces import Component, components_in, label_component
from tdlab.util.checks import check_size
from tdlab.util.types import Option


def with_features(env: Environment, features: Option, bounds: Points = None) -> MDP:
    """Return the same model, on which methods learn weights. Results still have a row a state."""
    if not isinstance(env, MDP):
        raise TdlabError(
            "This environment has no model, so it takes features only where it is defined: in "
            "td.simulator, or in td.make of a Gymnasium task."
        )
    acting = np.flatnonzero(~env.spaces.terminal)
    states = [env.states[s] for s in acting.tolist()]
    forms = {repr([c.path for c in components_in(state) or ()]) for state in states}
    is_numeric = len(forms) == 1 and components_in(states[0])
    points = np.array(states, float).reshape(len(states), -1) if is_numeric else np.zeros((1, 1))
    low, high = points.min(axis=0), points.max(axis=0)
    components = [Component((), "real", low.shape, low.tolist(), high.tolist())]
    encoding = plan_encoding(
        components if is_numeric else [label_component()], 1, None, features=features, bounds=bounds
    )
    encoder = Encoder(encoding := measured(encoding, lambda: states[0]))
    assert isinstance(encoder.discretiser, FeatureMap)
    check_size(env.n_states, encoder.discretiser.width)
    rows = map(encoder.features, states if encoding.function else points)
    env = env.with_settings()
    env.features = Listed(encoder.discretiser, encoding, env.n_states, acting, rows)
    env.tabular, env.spec = False, None
    return env
