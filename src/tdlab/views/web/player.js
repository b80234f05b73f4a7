// Steps through a saved trace or an animation. `steps[0]` is the start. A step has a `text`, and
// an `image` or else what it does to the scene: `changes`, each [table, state, action, value].
import { Board, drawLegend, drawUpdate, rangeOf } from "./scene.js";

const byId = (id) => document.getElementById(id);
const { start, steps, signs, speed } = JSON.parse(byId("data").textContent);
const board = start && new Board(byId("stage")), slider = byId("position"), last = steps.length - 1;
let scene, at = Infinity, timer = null;

function sceneAt(position) {
  if (position < at) [scene, at] = [structuredClone(start), 0];
  for (const { changes, left } of steps.slice(at + 1, position + 1)) {
    scene.visits[left] += 1;
    for (const [table, s, a, value] of changes) {
      if (a === null) scene[table][s] = value;
      else scene[table][s][a] = value;
    }
  }
  if (signs && scene.q) { // In a game, player 1 prefers the least.
    scene.preferences = scene.q.map((row, s) => row.map((x) => x && x * signs[s]));
    scene.v = scene.preferences.map((row, s) => signs[s] * Math.max(...row.filter((x) => x !== null)));
    scene.v = scene.v.map((x) => (Number.isFinite(x) ? x : null));
  }
  return Object.assign(scene, steps[position].marks);
}

function go(wanted) {
  const position = Math.max(0, Math.min(last, wanted)), { text, image } = steps[position];
  if (board) {
    const show = start.q && byId("actions").checked ? "q" : "values";
    const range = rangeOf([sceneAt(position)], show);
    board.draw(scene, { show, range });
    drawLegend(byId("legend"), range, show);
  } else if (image) byId("picture").src = image;
  drawUpdate(byId("text"), text);
  slider.value = at = position;
  byId("count").textContent = `${at} / ${last}`;
  if (at === last) play(false);
}

function play(on) {
  const rate = speed * byId("speed").value, stride = Math.ceil(rate / 30);
  clearInterval(timer);
  if (on && at === last) go(0);
  timer = on ? setInterval(() => go(at + stride), (1000 * stride) / rate) : null;
  byId("play").textContent = on ? "Pause" : "Play";
}

const jump = (position) => { play(false); go(position); };
const faster = (by) => {
  const menu = byId("speed");
  menu.selectedIndex = Math.max(0, Math.min(menu.length - 1, menu.selectedIndex + by));
  play(timer !== null);
};
const KEYS = {
  ArrowLeft: () => jump(at - 1), ArrowRight: () => jump(at + 1), " ": () => play(timer === null),
  Home: () => jump(0), End: () => jump(last), "-": () => faster(-1), "+": () => faster(1),
};
addEventListener("keydown", (event) => {
  const isTaken = event.key === " " && event.target.matches("button, select, [type=checkbox]");
  if (!KEYS[event.key] || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
[byId("back").onclick, byId("step").onclick] = [KEYS.ArrowLeft, KEYS.ArrowRight];
[byId("play").onclick, byId("speed").onchange] = [KEYS[" "], () => faster(0)];
[slider.oninput, byId("actions").onchange] = [() => jump(+slider.value), () => go(at)];
slider.max = last;
byId("actions").parentNode.hidden = !start?.q;
byId("stage").hidden = !board && !steps[0].image;
go(0);
play(Boolean(steps[0].image));
