// The one renderer, for the lab, saved traces and notebooks. It imports nothing, so a page can
// hold it inline. A scene is plain data from scenes.py. All its fields but `layout` are optional.
//
//   layout            names of `states` and `actions`; a grid adds `cells`, `stateAt`, `moves`,
//                     `wind`, and may add `rewards` by state, `rowNames` and `columnNames`
//   q, preferences    [state][action], with null where an action is masked
//   v, visits, error  [state]; without `v`, a state is worth its best action
//   minimise          whether the least value is the best
//   traces            a list of [state, action, size from 0 to 1]
//   reads, writes     lists of [state, action] to mark; the action may be null
//   agent, path       a state; the states along the greedy policy's way

// ColorBrewer's yellow-green-blue. Lightness rises with the value, so no reader needs its hues.
const SCALE = [[34, 94, 168], [29, 145, 192], [65, 182, 196], [127, 205, 187], [199, 233, 180],
  [255, 255, 204]];
const INK = "#16202a", FAINT = "#69747f", UNKNOWN = "#f1f3f5", MARK = "#d5400b";
const PATH = "#ffc48f";
const FIXTURES = { "#": ["#39424c", ""], C: ["#6b5548", "cliff"], H: ["#6b5548", "hole"],
  G: ["#ffd23f", "★"] };
// The pixels that a cell needs for its arrows, its value, its actions' values and its name.
const ROOM_FOR_ARROWS = 15, ROOM_FOR_VALUE = 26, ROOM_FOR_Q = 48, ROOM_FOR_NAME = 56;
const MAX_TABLE_ROWS = 600;

/** Return a new element with some properties and children. Strings stay text. */
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Write a number in about three digits. */
export function brief(x) {
  if (x === null || x === undefined) return "";
  const size = Math.abs(x);
  if (size < 1e-50) return "0";
  const digits = size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 ? 2 : 3;
  const text = size >= 1e5 || size < 0.001 ? x.toExponential(0) : String(+x.toFixed(digits));
  return text.replace(/^-/, "−");
}

/** Return the actions that tie for best. An unvisited state has none. */
function bestActions(scene, s) {
  const row = (scene.preferences ?? scene.q)?.[s] ?? [];
  const offered = row.filter((x) => x !== null);
  const best = scene.minimise && !scene.preferences ? Math.min(...offered) : Math.max(...offered);
  const ties = [...row.keys()].filter((a) => row[a] === best);
  return ties.length === offered.length && !isVisited(scene, s) ? [] : ties;
}

const isVisited = (scene, s) => !scene.visits || scene.visits[s] > 0;

/** Return the number that a state shows: its "values", "q", "visits" or "error". */
function shown(scene, s, show) {
  if (show === "visits" || show === "error") return scene[show]?.[s] ?? null;
  if (scene.v) return scene.v[s];
  const offered = scene.q[s].filter((x) => x !== null);
  return offered.length ? (scene.minimise ? Math.min : Math.max)(...offered) : null;
}

/** Return [low, high] for one colour scale over some scenes. Q's outliers stretch it by half at most. */
export function rangeOf(scenes, show) {
  let low = Infinity, high = -Infinity;
  for (const scene of scenes) {
    for (const s of scene.layout.states.keys()) {
      const x = shown(scene, s, show);
      if (x !== null) [low, high] = [Math.min(low, x), Math.max(high, x)];
    }
  }
  if (show === "q") {
    const [floor, ceiling] = [low - (high - low) / 2, high + (high - low) / 2];
    for (const x of scenes.flatMap((scene) => scene.q?.flat() ?? [])) {
      if (x !== null) [low, high] = [Math.min(low, Math.max(x, floor)), Math.max(high, Math.min(x, ceiling))];
    }
  }
  return high - low > 1e-50 ? [low, high] : low <= high ? [low, low + 1] : [0, 1];
}

const SHADES = Array.from({ length: 256 }, (_, shade) => {
  const at = (shade / 256) * (SCALE.length - 1), i = Math.floor(at);
  const mixed = SCALE[i].map((from, c) => Math.round(from + (SCALE[i + 1][c] - from) * (at - i)));
  return [`rgb(${mixed})`, shade < 44 ? "#fff" : INK];
});

/** Return a number's colour, and the ink that can be read on it. */
function paint(x, [low, high], show) {
  let share = Math.min(1, Math.max(0, (x - low) / (high - low)));
  if (show === "visits") share = Math.log1p(x - low) / Math.log1p(high - low);
  if (show === "visits" || show === "error") share = 1 - share;
  return SHADES[Math.round(255 * share) || 0];
}

/** Fill an element with the colour scale. */
export function drawLegend(target, range, show, hasPath = false) {
  const bar = element("span", { className: "td-scale" });
  const direction = show === "visits" || show === "error" ? "left" : "right";
  bar.style.background = `linear-gradient(to ${direction}, ${SCALE.map((c) => `rgb(${c})`)})`;
  const key = (name) => element("span", { className: `td-key td-${name}` });
  target.classList.add("td-legend");
  target.replaceChildren(brief(range[0]), bar, brief(range[1]), key("unknown"), "unvisited",
    key("written"), "written", key("read"), "read", key("trace"), "trace");
  if (hasPath) target.append(key("path"), "greedy path");
}

/** Fill an element with an update's text, in which lines are aligned by spaces. */
export function drawUpdate(target, text) {
  target.classList.add("td-update");
  target.textContent = text;
}

/** Return each move's share of a cell, as a polygon in the square from -1 to 1. */
function wedges(moves) {
  const half = Math.PI / moves.length;
  return moves.map(([dx, dy]) => {
    const points = moves.length > 2 ? [[0, 0]] : [];
    for (let turn = -half; turn < half + 1e-9; turn += Math.PI / 8) {
      const angle = Math.atan2(-dy, dx) + turn, [x, y] = [Math.cos(angle), Math.sin(angle)];
      const reach = Math.max(Math.abs(x), Math.abs(y));
      points.push([x / reach, y / reach]);
    }
    return points;
  });
}

/** Draws scenes in an element, which it fills. `show` is "values", "q", "visits" or "error". */
export class Board {
  constructor(target) {
    this.target = target;
    this.canvas = element("canvas", { role: "img" });
    this.table = element("table");
    target.classList.add("td-board");
    new ResizeObserver(() => this.scene && this.draw(this.scene, this.options)).observe(target);
  }

  draw(scene, { show = "values", range = rangeOf([scene], show), cursor = null } = {}) {
    Object.assign(this, { scene, show, range, options: { show, range, cursor } });
    const view = scene.layout.cells ? this.canvas : this.table;
    if (!view.parentNode) this.target.replaceChildren(view);
    if (scene.layout.cells) this.drawGrid(cursor);
    else this.drawTable();
  }

  /** Return the [row, column] under a pointer, which may be off the grid. */
  cellAt({ clientX, clientY }) {
    const box = this.canvas.getBoundingClientRect();
    return [clientY - box.top, clientX - box.left - this.left].map((x) => Math.floor(x / this.size));
  }

  /** Say all that is known of a state. */
  describe(s) {
    const { layout, q, visits, error } = this.scene;
    const value = brief(shown(this.scene, s, "values"));
    if (!value) return `State ${layout.states[s]}: the agent never acts here`;
    const parts = [`value ${value}`];
    for (const [a, x] of q?.[s].entries() ?? []) {
      if (x !== null) parts.push(`${layout.actions[a]} ${brief(x)}`);
    }
    if (visits) parts.push(`visits ${visits[s].toLocaleString("en")}`);
    if (error && error[s] !== null) parts.push(`error ${brief(error[s])}`);
    return `State ${layout.states[s]}: ${parts.join(", ")}`;
  }

  drawTable() {
    const { scene, table, show, range } = this, { states, actions } = scene.layout;
    const ofActions = scene.q ?? scene.preferences;
    const head = ["state", show === "q" ? "values" : show, ...(ofActions ? actions : [])];
    // A long table shows the page that the agent is on.
    const first = Math.floor((scene.agent ?? 0) / MAX_TABLE_ROWS) * MAX_TABLE_ROWS;
    const count = Math.min(states.length - first, MAX_TABLE_ROWS);
    if (table.rows.length !== count + 1 || table.rows[0].cells.length !== head.length) {
      const row = (tag) => element("tr", {}, ...head.map(() => element(tag)));
      table.replaceChildren(row("th"), ...Array.from({ length: count }, () => row("td")));
    }
    const fill = (cell, text, className = "", [background, color] = ["", ""]) => {
      const look = [text, className, background].join();
      if (cell.look === look) return;
      Object.assign(cell, { look, textContent: text, className });
      Object.assign(cell.style, { background, color });
    };
    const marks = new Map();
    for (const [name, pairs] of [["read", scene.reads], ["written", scene.writes]]) {
      for (const [s, a] of pairs ?? []) marks.set(`${s},${a ?? ""}`, `td-${name}`);
    }
    for (const [i, name] of head.entries()) fill(table.rows[0].cells[i], name);
    const rows = [...table.rows];
    for (let s = first; s < first + count; s++) {
      const { cells } = rows[s - first + 1], x = shown(scene, s, show), best = bestActions(scene, s);
      const colour = (y) => (y !== null && isVisited(scene, s) ? paint(y, range, show) : undefined);
      fill(cells[0], states[s], s === scene.agent ? "td-agent" : "");
      fill(cells[1], brief(x), marks.get(`${s},`), colour(x));
      ofActions?.[s].forEach((y, a) => {
        const look = `${marks.get(`${s},${a}`) ?? ""} ${best.includes(a) ? "td-best" : ""}`;
        fill(cells[a + 2], brief(y), look, show === "q" && scene.q ? colour(y) : undefined);
      });
    }
    const followed = rows[(scene.writes?.[0]?.[0] ?? -2) - first + 1];
    if (followed) this.target.scrollTop = followed.offsetTop - this.target.clientHeight / 2;
  }

  drawGrid(cursor) {
    const { scene, canvas, target } = this, { cells, stateAt, wind, moves } = scene.layout;
    const winds = wind?.length ? wind.map((x) => (x ? `${x > 0 ? "⇑" : "⇓"}${Math.abs(x)}` : "")) : null;
    const { rowNames, columnNames = winds } = scene.layout;
    const em = Math.round(0.9 * parseFloat(getComputedStyle(target).fontSize));
    const [rows, columns] = [cells.length, cells[0].length], below = columnNames ? 2 * em : 0;
    this.left = rowNames ? 7 * em : 0;
    const fit = [(target.clientWidth - this.left) / columns, (target.clientHeight - below) / rows];
    const size = Math.max(2, Math.floor(Math.min(...fit, 170)));
    const [width, height] = [this.left + columns * size, rows * size + below];
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
    canvas.ariaLabel = `A grid of ${columns} by ${rows} cells`;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { textAlign: "center", textBaseline: "middle", lineJoin: "round" });
    Object.assign(this, { size, pen, wedges: wedges(moves), centres: new Map() });
    const centre = (row, column) => [this.left + (column + 0.5) * size, (row + 0.5) * size];
    for (const [row, states] of stateAt.entries()) {
      for (const [column, s] of states.entries()) {
        this.centres.set(s, centre(row, column));
        this.fillCell(s, cells[row][column]);
      }
      if (rowNames) this.write(rowNames[row], this.left / 2, centre(row, 0)[1], em, INK, this.left);
    }
    for (const [column, name] of columnNames?.entries() ?? []) {
      this.write(name, centre(0, column)[0], height - em, em, INK);
    }
    const path = new Set(scene.path);
    this.drawPath([...path].map((s) => this.centres.get(s)));
    for (const [row, states] of stateAt.entries()) {
      for (const [column, s] of states.entries()) this.labelCell(s, cells[row][column], path.has(s));
    }
    for (const [s, a] of scene.reads ?? []) this.outline(s, a, INK, [4, 3]);
    for (const [s, a] of scene.writes ?? []) this.outline(s, a, MARK, []);
    for (const [s, a, level] of scene.traces ?? []) {
      const [dx, dy] = moves[a] ?? [0, -1], [x, y] = this.centres.get(s);
      const reach = size * (this.showsQ ? 0.14 : 0.36);
      this.disc(x + dx * reach, y - dy * reach, size * 0.1 * Math.sqrt(level), "#8e2a9e");
    }
    if (this.centres.has(scene.agent)) this.drawAgent(...this.centres.get(scene.agent));
    if (cursor) this.outline(stateAt[cursor[0]]?.[cursor[1]], null, "#0b57d0", []);
  }

  get showsQ() {
    return this.show === "q" && this.scene.q;
  }

  /** Return the colour and the ink for one of a state's numbers. */
  colours(s, x) {
    return x !== null && isVisited(this.scene, s) ? paint(x, this.range, this.show) : [UNKNOWN, FAINT];
  }

  fillCell(s, symbol) {
    const { scene, pen, size } = this, [left, top] = this.centres.get(s).map((x) => x - size / 2);
    const isTiny = size < ROOM_FOR_ARROWS, side = isTiny ? size : size - 1;
    [pen.fillStyle] = FIXTURES[symbol] ?? this.colours(s, shown(scene, s, this.show));
    pen.fillRect(left, top, side, side);
    if (FIXTURES[symbol] || !this.showsQ) return;
    const third = Math.ceil(size / 3), edges = [0, third, size - third, size];
    for (const [a, [dx, dy]] of scene.layout.moves.entries()) {
      [pen.fillStyle] = this.colours(s, scene.q[s][a]);
      if (isTiny) { // Thousands of triangles are slow to draw, so an action gets its side.
        const [x, y] = [edges[1 + dx], edges[1 - dy]];
        pen.fillRect(left + x, top + y, edges[2 + dx] - x, edges[2 - dy] - y);
        continue;
      }
      this.trace(s, a, 0.5);
      pen.fill();
      if (size >= ROOM_FOR_VALUE) Object.assign(pen, { strokeStyle: "#fff8", lineWidth: 1 }).stroke();
    }
  }

  labelCell(s, symbol, isOnPath) {
    const { scene, pen, size } = this, [x, y] = this.centres.get(s), { moves } = scene.layout;
    const value = shown(scene, s, this.show), fixture = FIXTURES[symbol];
    const ink = fixture ? (symbol === "G" ? INK : "#fff") : this.colours(s, value)[1];
    const best = fixture || size < ROOM_FOR_ARROWS ? [] : bestActions(scene, s);
    if (fixture) {
      if (size >= 12) this.write(fixture[1], x, y, size * (symbol === "G" ? 0.55 : 0.24), ink);
    } else if (this.showsQ && size >= ROOM_FOR_ARROWS) {
      const hasDiagonals = moves.length > 4, roomy = size >= ROOM_FOR_Q * (hasDiagonals ? 2 : 1);
      for (const [a, [dx, dy]] of moves.entries()) {
        const z = scene.q[s][a], [, own] = this.colours(s, z), height = size * (hasDiagonals ? 0.11 : 0.16);
        const colour = isOnPath && best.includes(a) ? INK : own, width = size * (dx ? 0.29 : 0.6);
        if (roomy) this.write(brief(z), x + dx * size * 0.31, y - dy * size * 0.35, height, colour, width);
        if (best.includes(a)) this.arrow(x, y, a, ...(roomy ? [0.15, 0.08] : [0.42, 0.18]), colour);
      }
    } else {
      const roomy = size >= ROOM_FOR_VALUE, colour = isOnPath ? INK : ink;
      pen.fillStyle = PATH;
      if (roomy && isOnPath) pen.fillRect(x - size * 0.33, y - size * 0.17, size * 0.66, size * 0.34);
      if (roomy) this.write(brief(value), x, y, Math.max(10, size * 0.25), colour, size * 0.62);
      for (const a of best) this.arrow(x, y, a, ...(roomy ? [0.45, 0.11] : [0.4, 0.28]), colour);
    }
    const reward = scene.layout.rewards?.[s], corner = size * 0.36;
    if (symbol === "S") this.write("S", x - corner, y - corner, Math.max(9, size * 0.2), ink);
    if (size >= ROOM_FOR_NAME * (this.showsQ ? 1.5 : 1) && symbol !== "#") {
      this.write(scene.layout.states[s], x + corner, y - corner, Math.max(9, size * 0.12), ink);
    }
    if (reward !== undefined && size >= ROOM_FOR_VALUE) {
      pen.fillStyle = INK;
      pen.fillRect(x + size * 0.12, y + size * 0.26, size * 0.38 - 1, size * 0.24 - 1);
      this.write((reward > 0 ? "+" : "") + brief(reward), x + size * 0.3, y + size * 0.39,
        size * 0.19, "#fff", size * 0.34);
    } else if (reward !== undefined) this.disc(x, y, size * 0.2, INK);
  }

  drawPath(points) {
    const { pen, size } = this;
    pen.beginPath();
    for (const point of points) pen.lineTo(...point);
    const lineWidth = Math.max(3, size * (this.showsQ ? 0.2 : 0.34));
    Object.assign(pen, { strokeStyle: PATH, lineWidth, lineCap: "round" }).stroke();
    pen.lineCap = "butt";
  }

  drawAgent(x, y) {
    const { scene, size } = this, holdsNumber = size >= ROOM_FOR_VALUE && !this.showsQ;
    this.disc(x, y, size * (holdsNumber ? 0.3 : size < ROOM_FOR_VALUE ? 0.45 : 0.12), MARK);
    const text = brief(shown(scene, scene.agent, this.show));
    if (holdsNumber) this.write(text, x, y, Math.max(10, size * 0.25), "#fff", size * 0.54);
  }

  /** Make the path around an action's wedge, or around the whole cell. */
  trace(s, a, inset) {
    const [x, y] = this.centres.get(s), half = this.size / 2 - inset;
    const square = [[-1, -1], [1, -1], [1, 1], [-1, 1]];
    this.pen.beginPath();
    for (const [dx, dy] of (this.showsQ && this.wedges[a]) || square) {
      this.pen.lineTo(x + dx * half - 0.5, y + dy * half - 0.5);
    }
    this.pen.closePath();
  }

  outline(s, a, colour, dashes) {
    if (!this.centres.has(s)) return;
    const { pen } = this, width = Math.max(1.5, this.size / (dashes.length ? 32 : 20));
    this.trace(s, a, width / 2);
    Object.assign(pen, { strokeStyle: "#fff", lineWidth: width + 1.5 }).stroke();
    pen.setLineDash(dashes);
    Object.assign(pen, { strokeStyle: colour, lineWidth: width }).stroke();
    pen.setLineDash([]);
  }

  /** Draw an arrowhead. How far its `tip` reaches and its `length` are shares of a cell. */
  arrow(x, y, a, tip, length, colour) {
    const { pen, size } = this, [dx, dy] = this.scene.layout.moves[a];
    const [u, v] = [dx, -dy].map((d) => d * size * (dx && dy ? 0.85 : 1));
    const back = tip - length, side = length * 0.8;
    pen.beginPath();
    pen.lineTo(x + u * tip, y + v * tip);
    pen.lineTo(x + u * back - v * side, y + v * back + u * side);
    pen.lineTo(x + u * back + v * side, y + v * back - u * side);
    Object.assign(pen, { fillStyle: colour }).fill();
  }

  disc(x, y, radius, colour) {
    this.pen.beginPath();
    this.pen.arc(x, y, radius, 0, 2 * Math.PI);
    Object.assign(this.pen, { fillStyle: colour, strokeStyle: "#fff", lineWidth: 1.5 }).stroke();
    this.pen.fill();
  }

  write(text, x, y, height, colour, width = this.size) {
    this.pen.font = `500 ${Math.round(height)}px system-ui, sans-serif`;
    this.pen.fillStyle = colour;
    this.pen.fillText(text, x, y, width);
  }
}
