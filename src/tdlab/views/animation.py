"""One episode of the greedy policy, as pictures."""

import base64
import importlib.util
import io
import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from tdlab.core.random import PLAYED_WORLD, Random
from tdlab.envs.live import mask_in
from tdlab.errors import TdlabError
from tdlab.util.output import replacing, writable
from tdlab.util.types import FilePath

MAX_STEPS, MAX_GRID_STEPS, MAX_FPS = 1000, 300, 25
PLAYER = """<div id="{id}">
<img style="max-width:100%;display:block" alt="The agent playing" src="{first}">
<button>Pause</button> <input type="range" min="0" max="{last}" value="0" style="width:50%">
<span></span></div><script>(() => {{
const frames = {frames}, [image, button, slider, label] = document.getElementById("{id}").children;
const show = () => {{
  image.src = frames[slider.value];
  label.textContent = slider.value + " / {last}";
}};
let playing = true;
const play = on => {{ playing = on; button.textContent = on ? "Pause" : "Play"; }};
button.onclick = () => play(!playing);
slider.oninput = () => {{ play(false); show(); }};
const timer = setInterval(() => {{
  if (!image.isConnected) clearInterval(timer);
  if (playing) {{ slider.value = (+slider.value + 1) % frames.length; show(); }}
}}, {delay});
}})()</script>"""


@dataclass(repr=False)
class Animation:
    """Plays in a notebook, with a pause button and a slider."""

    frames: list[Image.Image]
    fps: float

    def save(self, path: FilePath) -> None:
        delays = [round(1000 / self.fps)] * (len(self.frames) - 1) + [1000]
        with replacing(path, [".gif"]) as draft:
            self.frames[0].save(
                draft, save_all=True, append_images=self.frames[1:], duration=delays, loop=0
            )

    def __repr__(self) -> str:
        return f"<Animation of {len(self.frames)} frames; save(path) writes a GIF>"

    def _repr_html_(self) -> str:
        frames = []
        for frame in self.frames:
            frame.save(buffer := io.BytesIO(), "png")
            frames.append(f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}")
        parts = {"first": frames[0], "last": len(frames) - 1, "delay": round(1000 / self.fps)}
        return PLAYER.format(id=f"tdlab-{secrets.token_hex(4)}", frames=json.dumps(frames), **parts)


def check_drawable(env: Any) -> None:
    """Fail now, and not after training, if the environment cannot be animated."""
    if not _draws_itself(env):
        _renderer(env)


def animate(run: Any, env: Any, seed: int, path: FilePath | None) -> Animation:
    if path is not None:
        writable(path, [".gif"])
    if _draws_itself(env):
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


def _draws_itself(env: Any) -> bool:
    return env.grid is not None and (env.original is None or not importlib.util.find_spec("pygame"))


def _renderer(env: Any) -> Any:
    if env.original is None:
        raise TdlabError(f"{env.name} has no picture. Use run.record() to see its episodes.")
    player = env.to_gymnasium("rgb_array")
    if "rgb_array" not in player.metadata.get("render_modes", ["rgb_array"]):
        raise TdlabError(f"{env.name} cannot draw itself: it has no 'rgb_array' render mode.")
    is_stock = type(player.unwrapped).__module__.startswith("gymnasium.")
    if is_stock and not importlib.util.find_spec("pygame"):
        raise TdlabError('Gymnasium draws with pygame. In tdlab\'s folder: pip install ".[render]"')
    return player


def _rendered_frames(
    run: Any, env: Any, player: Any, seed: int, every: int
) -> Iterator[Image.Image]:
    observation, info = player.reset(seed=seed)
    masked = run.state.get("world.mask", np.zeros((1, 1))).size > 1
    over, steps = False, min(env.cap, MAX_STEPS)
    for step in range(steps + 1):
        if step % every == 0 or over:
            yield _compact(Image.fromarray(np.asarray(player.render(), np.uint8)))
        if over or step == steps:
            return
        action = run.act(observation, mask_in(observation, info) if masked else None)
        observation, _, terminated, truncated, info = player.step(action)
        over = terminated or truncated


def _grid_frames(run: Any, env: Any, seed: int) -> Iterator[Image.Image]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    from tdlab.views.plots import draw_map

    height, width = env.grid.cells.shape
    figure = Figure(
        figsize=(6.4, float(np.clip(5 * height / width + 0.8, 2.5, 6))), layout="constrained"
    )
    axes = figure.subplots()
    draw_map(axes, env, run.v, run.policy, with_path=False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    background = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")

    world = env.world(Random(seed, PLAYED_WORLD))
    states, terminated = [world.reset()], False
    while not terminated and len(states) <= min(env.cap, MAX_GRID_STEPS):
        s, _, terminated, _ = world.step(states[-1], int(run.policy[states[-1]]))
        states.append(s)
    rows, columns = env.grid.place_of(states)
    radius = max(3.0, 0.33 * axes.bbox.width / width)
    for x, y in axes.transData.transform(np.column_stack([columns, rows])):
        frame, y = background.copy(), background.height - y
        box = (x - radius, y - radius, x + radius, y + radius)
        ImageDraw.Draw(frame).ellipse(box, fill="#e4572e", outline="white", width=2)
        yield _compact(frame)


def _compact(frame: Image.Image) -> Image.Image:
    return frame.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
