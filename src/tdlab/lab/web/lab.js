// The page. It sends orders one at a time, and draws the answers. All learning is the server's.
import { drawChart } from "./charts.js";
import { TOOLS, drawnOn, mapOf, paint, resized, textOf } from "./maps.js";
import { Pane } from "./pane.js";
import { drawLegend, element, rangeOf } from "./scene.js";

const SPEEDS = [1, 3, 10, 30, 100, 300, 1000, 1e4, 1e5, 1e6, Infinity];
const VIEWS = { values: "Values and policy", q: "Q", visits: "Visits", error: "Error" };
const CHARTS = { return: "Return per episode", length: "Steps per episode" };
const ARROWS = { ArrowUp: [0, 1], ArrowDown: [0, -1], ArrowLeft: [-1, 0], ArrowRight: [1, 0] };
const KEYS = { s: "step", e: "episode", b: "back", B: "back-episode", r: "reset" };
const MAX_FILE_BYTES = 40_000;
const DROPPED = "This tab started again, because the lab keeps only the eight tabs used last.";

const $ = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const chosen = (group) => $(group).querySelector(":checked").value;
const choose = (group, value) => $(group).querySelector(`[value="${value}"]`).click();

// A reload keeps its work on the server. Any other tab, even a duplicate, gets its own.
const isReload = performance.getEntriesByType("navigation")[0].type === "reload";
const tab = (isReload && sessionStorage.tab) || crypto.randomUUID();
sessionStorage.tab = tab;
const menu = await (await fetch(`menu${location.search}`)).json();

const panes = [], queue = [];
let state; // The last answer.
let setup; // What the user has chosen, which may be ahead of that.
let draft = null; // A map that the server has not accepted yet.
let cursor = null, problem = "", running = false, busy = false, timer, lastRun = 0, rate = 0;

// Orders

function send(order) {
  if (order.do === "set" && queue.at(-1)?.do === "set") order.restart ||= queue.pop().restart;
  if (queue.length < 8 || order.do === "set") queue.push(order);
  pump();
}

/** Send the next order: the user's, or else more steps, or else a look at what is pending. */
async function pump() {
  if (busy) return;
  clearTimeout(timer);
  const order = queue.shift() ?? nextRun();
  if (!order) {
    const delay = state.panes.every((pane) => pane.compiled) ? 30 : 400;
    const isPending = !running && state.panes.some((pane) => pane.pending);
    if (isPending) timer = setTimeout(() => send({ do: "look" }), delay);
    return;
  }
  busy = true;
  const [before, started] = [state?.panes[0].steps, performance.now()];
  const reached = await exchange(order);
  if (order.do === "run") {
    rate += 0.3 * (((state.panes[0].steps - before) * 1000) / (performance.now() - started) - rate);
  }
  busy = false;
  if (reached) pump(); // Before drawing, so that the server learns meanwhile.
  else queue.length = 0;
  setTimeout(draw);
}

function nextRun() {
  if (!running || document.hidden) return null;
  const speed = SPEEDS[$("speed").value], now = performance.now();
  const wait = lastRun + (speed === Infinity ? 0 : Math.max(1000 / speed, 33)) - now;
  if (wait > 0) {
    timer = setTimeout(pump, wait);
    return null;
  }
  const seconds = Math.min(now - lastRun, 200) / 1000;
  lastRun = now;
  return { do: "run", steps: Math.max(1, Math.min(Math.round(speed * seconds), 1e12)) };
}

/** Return whether the server answered. */
async function exchange(order) {
  const body = JSON.stringify({ tab, ...order, setup: order.do === "set" ? setup : undefined });
  const hadWork = isReload || Boolean(state);
  let response;
  try {
    response = await fetch(`order${location.search}`, { method: "POST", body });
    if (response.ok) state = await response.json();
    else problem = await response.text();
  } catch {
    problem = "The lab has stopped. Run `tdlab lab` again, and open the address that it prints.";
  }
  if (!response?.ok) running = false;
  else if (order.do !== "look" && (order.do === "set" || !draft)) problem = "";
  if (response?.ok && state.isNew && hadWork) [problem, running] = [DROPPED, false];
  if (state?.panes.every((pane) => pane.failure)) running = false;
  const isLatest = !queue.some((waiting) => waiting.do === "set");
  if (isLatest && order.do === "set" && response?.ok) draft = null;
  if (isLatest && !draft) setup = structuredClone(state?.setup);
  return response?.ok || response?.status === 400;
}

function change(edit, restart = false) {
  if (restart) [draft, cursor] = [null, null];
  edit(setup);
  send({ do: "set", restart });
  draw();
}

function command(order) {
  if (isBlocked()) return;
  running = false;
  send(order);
}

function play(on = !running) {
  running = on && !isBlocked();
  pump();
  draw();
}

// Drawing

const layout = () => state.panes[0].scene.layout;
const isEditable = () => "slip" in setup.options && Boolean(layout().wind);
const isBlocked = () => Boolean(draft && problem);
const currentMap = () => draft ?? mapOf(layout());

function draw() {
  $("notice").textContent = problem.replace(/Mark one with G.*/, "Draw one to go on.")
    || (state.panes.find((pane) => pane.failure)?.failure ?? "");
  if (!state) return;
  while (panes.length > state.panes.length) panes.pop().root.remove();
  while (panes.length < state.panes.length) addPane(panes.length);
  drawControls();
  const show = chosen("views");
  const scenes = state.panes.map(({ scene }) =>
    draft ? { ...scene, path: [], layout: drawnOn(scene.layout, draft) } : scene);
  const range = rangeOf(scenes, show);
  panes.forEach((pane, i) => {
    pane.showMethod(setup.methods[i] ?? state.setup.methods[i]);
    pane.draw(state.panes[i], scenes[i], { show, range, cursor });
  });
  drawLegend($("legend"), range, show, Boolean(layout().wind));
  const names = state.setup.methods.map(({ name }) => menu.methods[name].title);
  const curves = state.panes.map((pane) => pane.curve);
  for (const [i, [measure, title]] of Object.entries(CHARTS).entries()) {
    drawChart($("charts").children[i], title, measure, curves, names);
  }
  $("status").textContent = status();
}

function drawControls() {
  const show = (input, value) => {
    if (input.type === "checkbox") input.checked = value;
    else if (input !== document.activeElement || input.tagName === "SELECT") input.value = value ?? "";
  };
  show($("task"), setup.task);
  show($("seed"), setup.seed);
  for (const input of all("[data-option]")) show(input, setup.options[input.dataset.option]);
  show($("width"), layout().cells?.[0].length);
  show($("height"), layout().cells?.length);
  $("editor").hidden = $("save").disabled = !isEditable();
  if (!isEditable()) $("tools").querySelector("input").checked = true;
  document.body.classList.toggle("drawing", chosen("tools") !== "steer");
  $("amount").disabled = !["reward", "wind"].includes(chosen("tools"));
  $("play").textContent = running ? "Pause" : "Run";
  for (const button of [$("play"), ...all("[data-do]")]) {
    const isPast = button.dataset.do?.startsWith("back") && !state.panes.some((pane) => pane.canGoBack);
    button.disabled = isBlocked() || isPast;
  }
  const speed = SPEEDS[$("speed").value], shown = speed === Infinity && running ? rate : speed;
  const number = shown.toLocaleString("en", { notation: "compact" });
  $("rate").value = $("speed").ariaValueText = shown === Infinity ? "full" : `${number} steps/s`;
  $("compare").textContent = setup.methods.length > 1 ? "One method" : "+ Compare";
  $("views").querySelector("[value=error]").disabled = Boolean(state.panes[0].observation);
}

let pointed = null; // The board and the cell under the pointer.

function status() {
  const [board, [row, column]] = cursor ? [panes[0].board, cursor] : (pointed ?? [null, []]);
  const s = layout().stateAt?.[row]?.[column];
  if (s !== undefined) return board.describe(s);
  if (!state.panes.every((pane) => pane.compiled)) return "Compiling. Until that is done, it learns in plain Python.";
  const hasNoStart = isEditable() && !currentMap().cells.flat().includes("S");
  if (hasNoStart && chosen("tools") !== "steer") return "The map has no S, so episodes start in any free cell.";
  if (chosen("views") === "error") return "The distance from the optimal values or, for prediction, from the random policy's.";
  if (chosen("tools") !== "steer") return "Click or drag on the map. What was learned is kept.";
  return layout().moves ? "Steer with the arrow keys. Point at a cell for its numbers." : "";
}

// Editing

function editMap(edit) {
  draft = currentMap();
  edit(draft);
  change((wanted) => (wanted.map = textOf(draft)));
}

function useTool(cell) {
  const amount = $("amount").valueAsNumber || 0;
  editMap((map) => paint(map, cell, chosen("tools"), amount, setup.options.step_reward));
}

function addPane(i) {
  const pane = new Pane(menu, (edit) => change((wanted) => edit(wanted.methods[i])));
  const { canvas } = pane.board;
  canvas.onpointerdown = canvas.onpointermove = (event) => {
    const cell = pane.board.cellAt(event), isNew = String(cell) !== String(pointed?.[1]);
    if (!isNew && event.type === "pointermove") return;
    [pointed, cursor] = [[pane.board, cell], null];
    const isOnMap = layout().stateAt[cell[0]]?.[cell[1]] !== undefined;
    if (event.buttons === 1 && isOnMap && chosen("tools") !== "steer") useTool(cell);
    else $("status").textContent = status();
  };
  canvas.onpointerleave = () => (pointed = null);
  panes.push(pane);
  $("panes").append(pane.root);
}

function loadMap(map) {
  const options = isEditable() ? setup.options : menu.grid;
  change((wanted) => Object.assign(wanted, { task: "own", map, options }), true);
}

function onArrow([dx, dy], draws) {
  const { moves, cells } = layout();
  if (chosen("tools") === "steer") {
    const action = moves.findIndex(([x, y]) => x === dx && y === dy);
    if (action >= 0) command({ do: "steer", action });
    return;
  }
  const [row, column] = cursor ?? [0, 0], within = (x, size) => Math.max(0, Math.min(x, size - 1));
  cursor = [within(row - dy, cells.length), within(column + dx, cells[0].length)];
  if (draws) useTool(cursor);
  else draw();
}

function onKey(event) {
  const { key, target } = event, isOnBoard = target.matches(".board, body");
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (target.matches("select, [type=number]") || $("listings").parentNode.open) return;
  if (key in ARROWS && !target.matches("input") && layout().moves) onArrow(ARROWS[key], event.shiftKey);
  else if (key === " " && isOnBoard && chosen("tools") !== "steer") useTool(cursor ?? [0, 0]);
  else if (key === "p" || (key === " " && isOnBoard)) play();
  else if (key in KEYS) command({ do: KEYS[key] });
  else if (key === "v") {
    const views = all("#views input:enabled");
    views[(views.findIndex((view) => view.checked) + 1) % views.length].click();
  } else if (Object.keys(TOOLS)[key - 1] && isEditable()) {
    all("#tools input")[key - 1].click();
    cursor = key === "1" ? null : (cursor ?? [0, 0]);
    panes[0].board.target.focus();
    draw();
  } else return;
  event.preventDefault();
}

function showCode() {
  const listing = (name, text) => {
    const copy = element("button", {}, `Copy the ${name}`);
    copy.onclick = () => navigator.clipboard.writeText(text).then(() => (copy.textContent = "Copied"));
    return [element("pre", {}, text), copy];
  };
  $("listings").replaceChildren(...state.panes.map(({ python, command: line, altered, steps }, i) => {
    const caveat = altered ? `This learns afresh with the present map and settings. It will not match the screen, since ${altered}.`
      : steps ? "" : "No step has been taken yet, so this takes one.";
    return element("div", {}, element("h3", {}, menu.methods[state.setup.methods[i].name].title),
      element("p", { className: caveat && "caveat" }, caveat || "This learns exactly the values on the screen."),
      ...listing("Python", python), ...listing("command", line),
      state.setup.map ? " It needs map.txt, from Save map." : "");
  }));
  $("listings").parentNode.showModal();
}

// Wiring

for (const [group, titles] of [["tools", TOOLS], ["views", VIEWS]]) {
  $(group).append(...Object.entries(titles).map(([value, title], i) =>
    element("label", {}, element("input", { type: "radio", name: group, value, checked: !i }), title)));
  $(group).onchange = draw;
  // After a click, the arrow keys belong to the map again.
  $(group).onpointerup = () => setTimeout(() => panes[0].board.target.focus({ focusVisible: false }));
}
$("charts").append(...Object.keys(CHARTS).map(() => element("canvas", { role: "img" })));
$("task").append(...Object.entries(menu.tasks).map(([name, { title }]) => new Option(title, name)));
$("lessons").append(...menu.lessons.map((lesson) => element("button", {
  onclick() {
    choose("views", lesson.show);
    $("speed").value = SPEEDS.indexOf(lesson.speed);
    change((wanted) => Object.assign(wanted, structuredClone(lesson.setup)), true);
    play(true);
  },
}, lesson.title)));
$("speed").max = SPEEDS.length - 1;
$("width").max = $("height").max = menu.maxSide;

$("play").onclick = () => play();
$("speed").oninput = () => play(running);
for (const button of all("[data-do]")) button.onclick = () => command({ do: button.dataset.do });
$("compare").onclick = () => change(({ methods }) => {
  const name = methods[0].name === "sarsa" ? "q-learning" : "sarsa";
  if (methods.length > 1) methods.pop();
  else methods.push({ name, settings: { ...menu.methods[name].settings } });
});
$("task").onchange = ({ target: { value: task } }) => {
  const { map, options } = structuredClone(menu.tasks[task]);
  change((wanted) => Object.assign(wanted, { task, map, options }), true);
};
$("seed").onchange = ({ target }) => change((wanted) => (wanted.seed = target.valueAsNumber));
for (const input of all("[data-option]")) {
  const value = () => ({ checkbox: input.checked, number: input.valueAsNumber })[input.type] ?? input.value;
  input.onchange = () => change(({ options }) => (options[input.dataset.option] = value()));
}
$("width").onchange = $("height").onchange = () => {
  if (!$("width").reportValidity() || !$("height").reportValidity()) return;
  const map = textOf(resized(currentMap(), $("width").valueAsNumber || 1, $("height").valueAsNumber || 1));
  change((wanted) => (wanted.map = map), true);
};
$("blank").onclick = () => {
  $("task").value = "own";
  $("task").dispatchEvent(new Event("change"));
};
$("open").onclick = () => $("file").click();
$("file").onchange = async ({ target }) => {
  const [file] = target.files;
  if (file.size <= MAX_FILE_BYTES) loadMap(await file.text());
  else problem = `The lab takes map files of up to ${MAX_FILE_BYTES.toLocaleString("en")} bytes.`;
  target.value = "";
  draw();
};
$("save").onclick = () => {
  const href = URL.createObjectURL(new Blob([(!draft && state.setup.map) || textOf(currentMap())]));
  element("a", { href, download: "map.txt" }).click();
};
$("code").onclick = () => {
  command({ do: "look" });
  const whenIdle = () => (busy ? setTimeout(whenIdle, 10) : showCode());
  whenIdle();
};
$("close").onclick = () => $("listings").parentNode.close();
addEventListener("keydown", onKey);
addEventListener("resize", draw);
document.addEventListener("visibilitychange", pump);
send({ do: "look" });
