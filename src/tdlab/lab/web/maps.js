// A map as the page edits it: its `cells` as symbols, `rewards` in the same places, and `wind`.

export const TOOLS = {
  steer: "✥ Steer", "#": "■ Wall", G: "★ Goal", C: "▼ Cliff",
  S: "S Start", reward: "± Reward", wind: "⇑ Wind", ".": "□ Erase",
};

/** Return the map that a scene's layout shows. */
export function mapOf({ cells, stateAt, rewards, wind }) {
  return {
    cells: cells.map((row) => [...row]),
    rewards: stateAt.map((row) => row.map((s) => rewards?.[s])),
    wind: wind.length ? [...wind] : stateAt[0].map(() => 0),
  };
}

/** Return a layout with a map drawn over it, which the server has not yet accepted. */
export function drawnOn(layout, { cells, rewards, wind }) {
  const paid = layout.stateAt.flatMap((row, r) => row.map((s, c) => [s, rewards[r][c]]));
  const blown = wind.some(Boolean) ? wind : [];
  return { ...layout, cells, wind: blown, rewards: Object.fromEntries(paid) };
}

/** Return it as a map file's text. */
export function textOf({ cells, rewards, wind }) {
  const spell = (symbol, reward) => (reward === undefined ? symbol : `${symbol}(${reward})`);
  const rows = cells.map((row, r) => row.map((symbol, c) => spell(symbol, rewards[r][c])));
  return [...rows, ...(wind.some(Boolean) ? [wind] : [])].map((row) => `${row.join(",")}\n`).join("");
}

/** Use a tool on a cell. Where steps cost nothing, a goal pays 1, so that there is a point to it. */
export function paint(map, [row, column], tool, amount, stepReward) {
  if (tool === "wind") map.wind[column] = Math.round(amount);
  else if (tool === "reward") {
    if (map.cells[row][column] !== "#") map.rewards[row][column] = amount;
  } else {
    if (tool === "S") map.cells = map.cells.map((cells) => cells.map((x) => (x === "S" ? "." : x)));
    map.cells[row][column] = tool;
    map.rewards[row][column] = stepReward === 0 ? { G: 1, C: -1 }[tool] : undefined;
  }
}

/** Return it at another size. The start and the goals move in, if they would be cut off. */
export function resized(map, width, height) {
  const fill = (rows, blank) => Array.from({ length: height }, (_, r) =>
    Array.from({ length: width }, (_, c) => rows[r]?.[c] ?? blank));
  const [cells, rewards] = [fill(map.cells, "."), fill(map.rewards)];
  for (const kept of "SG") {
    for (const [i, symbol] of map.cells.flat().entries()) {
      if (symbol !== kept) continue;
      const [r, c] = [Math.floor(i / map.wind.length), i % map.wind.length];
      const [y, x] = [Math.min(r, height - 1), Math.min(c, width - 1)];
      [cells[y][x], rewards[y][x]] = [symbol, map.rewards[r][c]];
    }
  }
  return { cells, rewards, wind: fill([map.wind], 0)[0] };
}
