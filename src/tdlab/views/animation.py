"""One episode of the greedy policy, as pictures."""

import base64
import functools
import importlib.util
import io
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from tdlab.core.driver import Driver
from tdlab.envs.base import Environment, GymEnv
from tdlab.envs.live import Live
from tdlab.envs.models.mdp import MDP
from tdlab.envs.observed import Observed, ObservedWorld
from tdlab.errors import TdlabError
from tdlab.evaluation.playing import FixedPolicy
from tdlab.evaluation.recording import NEXT_STATE, STATE, recording_loop
from tdlab.features.encoder import Encoder
from tdlab.features.spaces import components_of
from tdlab.training.run import Run
from tdlab.util.checks import missing_extra
from tdlab.util.output import replacing, writable
from tdlab.util.types import FilePath
from tdlab.views.player import framed, page, save_page

MAX_STEPS, MAX_GRID_STEPS, MAX_FPS = 1000, 300, 25
SUFFIXES = (".gif", ".html")


@dataclass(repr=False)
class Animation:
    """Plays in a notebook, with step and speed controls."""

    frames: list[Image.Image]
    fps: float

    def save(self, path: FilePath) -> None:
        """Write it as a .gif, or as an .html page with those controls."""
        if writable(path, SUFFIXES).suffix.lower() == ".html":
            return save_page(self._page(), path)
        delays = [round(1000 / self.fps)] * (len(self.frames) - 1) + [1000]
        with replacing(path, [".gif"]) as draft:
            self.frames[0].save(
                draft, save_all=True, append_images=self.frames[1:], duration=delays, loop=0
            )

    def __repr__(self) -> str:
        return f"<Animation of {len(self.frames)} frames; save(path) writes a GIF or HTML>"

    def _repr_html_(self) -> str:
        return framed(self._page())

    def _page(self) -> str:
        steps = []
        for frame in self.frames:
            frame.save(buffer := io.BytesIO(), "png")
            image = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
            steps.append({"text": "", "image": image})
        return page("One episode of the greedy policy", steps=steps, speed=self.fps)


def check_drawable(env: Environment) -> None:
    """Fail now, and not after training, if the environment cannot be animated."""
    if not _draws_itself(env):
        _renderer(env)


def animate(run: Run, seed: int, path: FilePath | None) -> Animation:
    env = run.require_env()
    if path is not None:
        writable(path, SUFFIXES)
    if _draws_itself(env) and isinstance(env, MDP):
        animation = Animation(list(_grid_frames(run, env, seed)), 4)
    else:
        player = _renderer(env)
        fps = player.metadata.get("render_fps") or MAX_FPS
        every = -(-int(fps) // MAX_FPS) or 1  # GIF viewers slow down frames that come faster.
        animation = Animation(list(_rendered_frames(run, env, player, seed, every)), fps / every)
        if env.spec:
            player.close()
    if path is not None:
        animation.save(path)
    return animation


def _draws_itself(env: Environment) -> bool:
    return env.grid is not None and (env.original is None or not importlib.util.find_spec("pygame"))


def _renderer(env: Environment) -> GymEnv:
    env.require_one_player("An animation", "Use run.record() to see its episodes.")
    if env.original is None:
        raise TdlabError(f"{env.name} has no picture. Use run.record() to see its episodes.")
    player = env.to_gymnasium("rgb_array")
    if "rgb_array" not in player.metadata.get("render_modes", ["rgb_array"]):
        raise TdlabError(f"{env.name} cannot draw itself: it has no 'rgb_array' render mode.")
    is_stock = type(player.unwrapped).__module__.startswith("gymnasium.")
    if is_stock and not importlib.util.find_spec("pygame"):
        raise missing_extra("Gymnasium draws with pygame", "render")
    return player


def _rendered_frames(
    run: Run, env: Environment, player: GymEnv, seed: int, every: int
) -> Iterator[Image.Image]:
    dynamics = functools.partial(
        Live, lambda: player, False, env.actions, True if run.tables.mask is not None else None
    )
    components = list(components_of(player.observation_space))
    encoding = run.encoder.encoding if isinstance(run.encoder, Encoder) else dict[str, object]()
    steps = min(env.cap, MAX_STEPS)
    live = Observed(env.name, dynamics, components, env.actions, env.gamma, steps, encoding)
    loop = recording_loop(live, _as_shown(run), 1, seed)
    with Driver(loop, compiled=False) as driver:
        loop.begin_episode()
        assert isinstance(loop.world, ObservedWorld)
        assert isinstance(loop.world.dynamics, Live)
        while True:
            picture = np.asarray(loop.world.dynamics.env.render(), np.uint8)
            yield _compact(Image.fromarray(picture))
            if loop.finished:
                return
            driver.finish(steps=every)


def _as_shown(run: Run) -> FixedPolicy:
    """A prediction method shows its look-ahead policy, where it has one."""
    is_look_ahead = run.settings["predicts"] and run.policy is not None
    return FixedPolicy(policy=run.policy) if is_look_ahead else run.to_play()


def _grid_frames(run: Run, env: MDP, seed: int) -> Iterator[Image.Image]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from tdlab.views.plots import draw_map

    assert env.grid is not None
    height, width = env.grid.cells.shape
    figure = Figure(
        figsize=(6.4, float(np.clip(5 * height / width + 0.8, 2.5, 6))), layout="constrained"
    )
    axes = figure.subplots()
    draw_map(axes, env, run.known_v, run.policy, with_path=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    loop = recording_loop(env, _as_shown(run), 1, seed)
    Driver(loop, compiled=False).finish(steps=MAX_GRID_STEPS)
    log = loop.actor.log[: loop.actor.size]
    states = [log[0, STATE], *log[:, NEXT_STATE]]
    rows, columns = env.grid.place_of(states)
    radius = max(3.0, 0.33 * axes.bbox.width / width)
    for x, y in axes.transData.transform(np.column_stack([columns, rows])):
        frame, y = background.copy(), background.height - y
        box = (x - radius, y - radius, x + radius, y + radius)
        ImageDraw.Draw(frame).ellipse(box, fill="#e4572e", outline="white", width=2)
        yield _compact(frame)


def _compact(frame: Image.Image) -> Image.Image:
    return frame.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
