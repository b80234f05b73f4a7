// The learning curves, and CartPole's cart.
import { brief } from "./scene.js";

// The two methods differ in their dashes as well as their colours.
const LINES = [["#0072b2", []], ["#d55e00", [7, 4]]];

/** Return a range that the first, wild episodes do not stretch, with room above and below. */
function span(series) {
  const later = series.flatMap((values) => values.slice(Math.floor(values.length / 15)));
  const [low, high] = [Math.min(...later), Math.max(...later)];
  return high > low ? [low, high] : [low - 1, high + 1];
}

/** Draw one `measure` of each curve against episodes. */
export function drawChart(canvas, title, measure, curves, names) {
  const { clientWidth: width, clientHeight: height } = canvas;
  Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
  const pen = canvas.getContext("2d"), em = parseFloat(getComputedStyle(canvas).fontSize);
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.textBaseline = "middle";
  const write = (text, x, y, textAlign, fillStyle = "#4a5662", weight = 400) => {
    Object.assign(pen, { textAlign, fillStyle, font: `${weight} ${0.9 * em}px system-ui, sans-serif` });
    pen.fillText(text, x, y);
    return pen.measureText(text).width;
  };
  const line = (points, [strokeStyle, dashes], lineWidth = 2) => {
    pen.beginPath();
    for (const point of points) pen.lineTo(...point);
    pen.setLineDash(dashes);
    Object.assign(pen, { strokeStyle, lineWidth, lineJoin: "round" }).stroke();
  };
  const [left, right, top, bottom] = [3.8 * em, width - em, 2.1 * em, height - 1.4 * em];
  write(title, 0.6 * em, em, "left", "#16202a", 600);
  canvas.ariaLabel = `${title}: ${curves.map((curve) => brief(curve[measure].at(-1))).join(", ")}`;
  const last = Math.max(...curves.map((curve) => curve.episodes.at(-1) ?? 0));
  if (!last) return write("No episode has ended yet", width / 2, height / 2, "center");
  const [low, high] = span(curves.map((curve) => curve[measure]));
  const x = (episode) => left + ((right - left) * episode) / last;
  const y = (value) => bottom - ((bottom - top) * (value - low)) / (high - low);
  for (const level of [low, (low + high) / 2, high]) {
    line([[left, y(level)], [right, y(level)]], ["#dfe4e9", []], 1);
    write(brief(level), left - 0.4 * em, y(level), "right");
  }
  write("0", left, bottom + 0.8 * em, "left");
  write(`episode ${last.toLocaleString("en")}`, right, bottom + 0.8 * em, "right");
  let edge = right;
  for (const i of [...curves.keys()].reverse()) {
    edge -= write(names[i], edge, em, "right") + 0.4 * em;
    line([[edge - 1.4 * em, em], [edge, em]], LINES[i]);
    edge -= 2.2 * em;
  }
  pen.beginPath();
  pen.rect(left, top - 3, width, bottom - top + 6);
  pen.clip();
  curves.forEach(({ episodes, [measure]: values }, i) => {
    const points = episodes.map((episode, k) => [x(episode), y(values[k])]);
    line(points.length === 1 ? [[left, points[0][1]], ...points] : points, LINES[i]);
  });
}

/** Draw the cart on its track, and the pole between the angles at which it has fallen. */
export function drawPole(canvas, [position, , angle]) {
  const pen = canvas.getContext("2d"), { width, height } = canvas, fallen = (12 * Math.PI) / 180;
  pen.reset();
  Object.assign(pen, { fillStyle: "#aeb7c0" }).fillRect(0, height - 42, width, 4);
  pen.translate(width / 2 + (position / 2.4) * (width / 2 - 50), height - 80);
  pen.beginPath();
  pen.arc(0, 0, 280, -Math.PI / 2 - fallen, -Math.PI / 2 + fallen);
  pen.lineTo(0, 0);
  Object.assign(pen, { fillStyle: "#e4edf8" }).fill();
  Object.assign(pen, { fillStyle: "#39424c" }).fillRect(-50, 0, 100, 38);
  pen.rotate(angle);
  Object.assign(pen, { fillStyle: "#d5400b" }).fillRect(-6, -270, 12, 278);
}
