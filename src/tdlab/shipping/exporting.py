"""`export`: a policy as data, in the last line of a copy of `standalone.py`."""

import dataclasses
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tdlab.core.labels import Labels, plain
from tdlab.errors import TdlabError
from tdlab.evaluation.learned import Learned
from tdlab.evaluation.shipping import Exportable
from tdlab.features import adaptive, maps
from tdlab.features.bases import MAX_TILES
from tdlab.features.discretisers import STRIDE
from tdlab.features.encoder import Encoder
from tdlab.features.spaces import dimensions_of
from tdlab.shipping import standalone
from tdlab.shipping.decisions import NONE, Decisions, decisions_of, restored, unwrapped
from tdlab.shipping.rules import Rule
from tdlab.util.output import replacing
from tdlab.util.types import Array, FilePath, Label, Option

Data = dict[str, Option]


def export(policy: Exportable, path: FilePath, fallback: Label) -> None:
    data = _data(policy)
    if isinstance(fallback, Exportable):
        data["fallback"] = _data(fallback)
        if data["fallback"]["actions"] != data["actions"]:
            raise TdlabError("A fallback policy must have the same actions, in the same order.")
    elif callable(getattr(fallback, "act", fallback)):
        raise TdlabError(
            "A function cannot be exported. Give an action or a rule from simplify() as the "
            "fallback, or pass the function to the file's own act(observation, fallback=...)."
        )
    elif fallback is not None:
        a = Labels([*map(standalone._action, data["actions"])], "action").index(fallback)
        data["fallback"] = {
            "always": a,
            "actions": data["actions"],
            "needs_mask": data.get("masked"),
        }
    code = Path(standalone.__file__).read_text("utf-8").rpartition("POLICY = ")[0]
    # All that came from the user is within one string literal, so none of it can run.
    text = json.dumps(data, separators=(",", ":"), default=lambda array: array.tolist())
    with replacing(path, (".py",)) as draft:
        draft.write_text(f"{code}POLICY = Policy(json.loads({text!r}))\n", "utf-8")


def _data(policy: Exportable) -> Data:
    policy = unwrapped(policy)
    if isinstance(policy, Rule):
        actions, data = policy.actions, _rule(policy)
    elif isinstance(policy, Learned) and not policy.tabular:
        actions, data = policy.actions, _features(policy)
    else:
        table = decisions_of(policy)
        actions, data = table.actions, _table(table, policy)
    names = [{"items": plain(a)} if isinstance(a, dict) else plain(a) for a in actions.names]
    horizon = getattr(policy, "horizon", None)
    return data | {"actions": names} | ({"horizon": horizon} if horizon else {})


def _rule(rule: Rule) -> Data:
    data = {"rule": rule.branches, "names": rule.names, "scale": rule.scale}
    masks = rule.masked and rule.spaces and _masks(rule.spaces.states.names, rule.spaces.mask)
    return data | {"needs_mask": rule.masked, "masks": masks}


def _masks(states: Sequence[Label], mask: Array) -> Data:
    allowed = [np.flatnonzero(row).tolist() for row in mask]
    keys, names = _keys(states)
    return _lookup([(key,) for key in keys], allowed, [()], {}) | names


def _keys(states: Sequence[Label]) -> tuple[list[Label], Data]:
    """States that all have the same named fields are looked up by those, as a rule reads them."""
    records = [restored(state) for state in states]
    if all(hasattr(each, "_fields") or dataclasses.is_dataclass(each) for each in records):
        rows = [dict(standalone.fields(each)) for each in records]
        if len(names := {tuple(row) for row in rows}) == 1:
            return [tuple(row.values()) for row in rows], {"names": names.pop()}
    return [plain(state) for state in states], {}


def _table(table: Decisions, policy: Exportable) -> Data:
    if table.policy is None:
        raise TdlabError("There are only values here, and no policy to export.")
    rows, chosen, data = np.arange(len(table.states)), table.policy[:, None], None
    if isinstance(policy, Learned):
        rows = rows[table.policy != NONE]
        if (ranking := policy.tables.ranking) is not None:  # For a mask that is given later.
            chosen = np.hstack([chosen, np.argsort(-ranking, kind="stable")])
        data = _reading(policy) if isinstance(policy.encoder, Encoder) else None
    width = len(data["axes"]) - (table.steps is not None) if data else 1
    if table.edges and not data:
        width = len(table.names)
    keys, names = _keys([table.states[s] for s in rows.tolist()])
    if width == 1 and not (data and table.steps is None and data["parts"][0][0]):
        keys = [(key,) for key in keys]
    paths: list[tuple[int, ...]] = [(i,) for i in range(width)] if width > 1 else [()]
    if table.steps is not None:
        keys = [(*key, t) for key, t in zip(keys, table.steps[rows].tolist(), strict=True)]
        paths = [(0,), (1,)]
    choices: list[list[int]] = [[] if row == [NONE] else row for row in chosen[rows].tolist()]
    if isinstance(policy, Learned) and not data and policy.tables.mask is not None:
        unseen = np.flatnonzero(table.policy == NONE)  # A fallback must keep to their masks.
        masks = _masks([policy.encoder[s] for s in unseen], policy.tables.mask[unseen])  # type: ignore[index]
        data = {"masks": masks | ({"horizon": policy.horizon} if policy.horizon else {})}
    return _lookup(keys, choices, paths, table.edges) | names | (data or {})


def _lookup(keys: list, choices: list, paths: list, edges: dict[int, list[float]]) -> Data:
    if len(set(map(repr, keys))) < len(keys):
        raise TdlabError("Several states print alike. To export, give each its own repr.")
    cuts = [edges.get(place) for place in range(len(paths))]
    return {
        "states": keys,
        "choices": choices,
        "parts": [[path, True] for path in paths],
        "axes": [each and {"edges": each[1:-1]} for each in cuts],
        "limits": [each and (-np.inf, np.inf, False) for each in cuts],
    }


def _reading(run: Learned) -> Data:
    """Say how an observation becomes numbers, and those become cells."""
    encoder = run.encoder
    assert isinstance(encoder, Encoder)
    encoding, cells = encoder.encoding, encoder.discretiser
    scales = [(0, 0, 0)] * cells.skipped + cells.scales[:, :3].tolist()
    axes: list[Data | None] = []
    for axis, (scale, shift, last) in zip(encoding.axes, scales, strict=True):
        cut = {"edges": axis.edges} if axis.edges else dict(scale=scale, shift=shift, last=last)  # noqa: C408
        axes.append(None if axis.exact and run.tabular else cut)
    is_asked, was_barred = bool(run.env and run.env.allowed_in), run.tables.mask is not None
    kinds = [each.kind for each in dimensions_of(encoding.components)]
    limits = zip(kinds, encoder.limits.tolist(), strict=True)
    widths = {len([*standalone.fields(label)]) for label in encoder.names}
    widths = widths if kinds[0] == "label" else {len(axes) - bool(run.horizon)}
    is_flat = widths == {len(encoding.fields)}
    return {
        **({"names": encoding.fields} if is_flat else {}),
        "parts": [[each.path, each.kind == "label"] for each in encoding.components],
        "limits": [None if kind == "label" else each for kind, each in limits],
        "axes": axes,
        "masked": is_asked or was_barred,
        "needs_mask": is_asked and not encoding.is_exact if run.tabular else is_asked or was_barred,
    }


def _features(run: Learned) -> Data:
    encoder, weights = run.encoder, run.tables.ranking
    assert isinstance(encoder, Encoder)
    if weights is None:
        raise TdlabError("There are only values here, and no policy to export.")
    if encoder.encoding.after or encoder.encoding.function:
        own = "after function" if encoder.encoding.after else "feature function"
        raise TdlabError(
            f"This policy calls your {own} for every action that it takes, and code cannot be "
            "exported. Export a rule from simplify(), or ship tdlab with a saved run."
        )
    used = np.flatnonzero(weights.any(axis=1))
    data = _reading(run) | {"weights": dict(zip(used.tolist(), weights[used], strict=True))}
    basis, skipped = encoder.discretiser, int(encoder.discretiser.skipped)
    if isinstance(basis, maps.Tiles):
        data |= {"features": "tiles", "firsts": basis.firsts, "size": MAX_TILES}
        data["shifts"] = np.pad(basis.shifts, ((skipped, 0), (0, 0)))
        data["strides"] = np.pad(basis.indexing[:, STRIDE], (skipped, 0))
        return data | {"labels": list(encoder.names)}
    if isinstance(basis, adaptive.AdaptiveTiles):
        layout = basis.layout
        data["tilings"] = np.array([layout.dimensions, layout.cells, layout.shifts]).T
        data |= {"knots": layout.knots, "stride": adaptive.STRIDE, "block": int(basis.block)}
        return data | {"features": "adaptive tiles"}
    if isinstance(basis, maps.Cosines):
        data["bounds"] = [(axis.low, axis.high) for axis in encoder.encoding.axes]
        data["waves"] = np.pad(basis.frequencies.T, ((0, 0), (skipped, 0)))
        return data | {"features": "fourier", "heights": basis.heights}
    assert isinstance(basis, maps.Bumps)
    data |= {"centres": basis.centres, "widths": basis.widths}
    return data | {"features": "radial", "negligible": maps.NEGLIGIBLE}
