// One method's part of the page: its settings, its board, its last update and its grade.
import { drawPole } from "./charts.js";
import { Board, drawUpdate, element } from "./scene.js";

const WELCOME = "Press Step, or steer with the arrow keys, to see each update with its numbers.";
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export class Pane {
  /** `change(edit)` applies an edit to this pane's method, and sends it. */
  constructor(menu, change) {
    Object.assign(this, { menu, change });
    this.root = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    this.board = new Board(this.part(".board"));
    const choice = this.part(".method");
    choice.append(...Object.entries(menu.methods).map(([name, { title }]) => new Option(title, name)));
    choice.onchange = () => change((method) => {
      const fresh = Object.entries(menu.methods[choice.value].settings);
      method.settings = Object.fromEntries(fresh.map(([k, x]) => [k, method.settings[k] ?? x]));
      method.name = choice.value;
    });
  }

  part(selector) {
    return this.root.querySelector(selector);
  }

  showMethod({ name, settings }) {
    this.part(".method").value = name;
    if (name !== this.name) {
      this.part(".settings").replaceChildren(...Object.keys(settings).map((key) => this.control(key)));
    }
    this.name = name;
    for (const [key, value] of Object.entries(settings)) {
      const input = this.part(`[name=${key}]`), fades = input.type === "range" && typeof value === "string";
      if (input.value !== String(value)) input.value = fades ? value.split(":")[1] : value;
      if (input.nextSibling) input.nextSibling.value = fades ? "fading" : value;
    }
  }

  control(name) {
    const { title, choices, min, max, step, live } = this.menu.settings[name];
    const input = choices
      ? element("select", { name }, ...choices.map((choice) => new Option(choice)))
      : element("input", { name, type: "range", min, max, step });
    input.oninput = () => this.change((method) => {
      method.settings[name] = choices ? input.value : input.valueAsNumber;
    });
    const hint = live ? name : `${name}: changing it starts again`;
    return element("label", { title: hint }, title, input, ...(choices ? [] : [element("output")]));
  }

  /** Show the last update, above those that came just before it. */
  drawUpdates(updates) {
    const steps = updates.at(-1)?.steps, earlier = (this.updates ?? []).filter((each) => each.steps < steps);
    this.updates = [...updates, ...(earlier[0]?.steps === steps - 1 ? earlier : [])].slice(0, 5);
    const entries = this.updates.map(({ headline, equation }) => {
      const lines = element("div");
      drawUpdate(lines, equation);
      return element("div", {}, headline, lines);
    });
    this.part(".update").replaceChildren(...(entries.length ? entries : [WELCOME]));
  }

  draw(report, scene, options) {
    const { updates, grade, observation, failure } = report;
    this.part(".pole").hidden = !observation;
    if (observation) drawPole(this.part(".pole"), observation);
    const { cells } = scene.layout;
    this.root.classList.toggle("upright", !observation && !(cells?.[0].length >= 2 * cells?.length));
    this.board.draw(scene, options);
    this.part(".count").textContent = `${counted(report.steps, "step")}, ${counted(report.episodes, "episode")}`;
    this.drawUpdates(updates);
    const [figures, verdict] = failure ? ["Diverged", "stopped at its last whole step"]
      : grade ? [`${grade.optimal ? "✓ " : ""}${grade.figures}`, grade.verdict] : ["Grade", "on its way…"];
    this.part(".grade").replaceChildren(element("b", {}, `${figures}: `), verdict);
    this.part(".grade").classList.toggle("optimal", Boolean(grade?.optimal && !failure));
  }
}
