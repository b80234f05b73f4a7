"""How quickly the lab answers and draws, in Chromium, starting with an empty compile cache."""

import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from common import header, rate, row, seconds
from playwright.sync_api import sync_playwright

import tdlab as td

# From a click to the frame that shows its step, in milliseconds.
TIME_A_STEP = """() => new Promise((done) => {
  const count = document.querySelector(".count"), before = count.textContent;
  const started = performance.now();
  const observer = new MutationObserver(() => {
    if (count.textContent === before) return;
    observer.disconnect();
    done(performance.now() - started);
  });
  observer.observe(count, { childList: true });
  document.querySelector("[data-do=step]").click();
})"""
# Redraws that showed new steps, and steps, both per second.
TIME_A_RUN = """async () => {
  const count = document.querySelector(".count"), seen = new Map();
  const observer = new MutationObserver(() => {
    const steps = parseInt(count.textContent.replaceAll(",", ""));
    if (!seen.has(steps)) seen.set(steps, performance.now() / 1000);
  });
  observer.observe(count, { childList: true });
  await new Promise((done) => setTimeout(done, 5000));
  observer.disconnect();
  const [first, last] = [[...seen][0], [...seen].at(-1)];
  return [seen.size - 1, last[0] - first[0]].map((x) => x / (last[1] - first[1]));
}"""
BIG = "\n".join(["." * 49 + "G", *["." * 50] * 48, "S" + "." * 49])


def is_compiling(page):
    page.wait_for_timeout(200)
    return "Compiling" in page.inner_text("#status") or "on its way" in page.inner_text("#panes")


def steps(page, what, compiling=False):
    """Time 30 steps, or as many as it takes for compiling to finish."""
    while not compiling and is_compiling(page):
        pass
    times, started = [], time.perf_counter()
    while is_compiling(page) or len(times) < (1 if compiling else 30):
        times.append(page.evaluate(TIME_A_STEP))
    took = f", for {time.perf_counter() - started:.0f} s" * compiling
    row(f"A step {what}{took}", f"{statistics.median(times):.0f} ms; at most {max(times):.0f} ms")


def measure(page):
    header("What", "Result")
    steps(page, "while the first screen compiles", compiling=True)
    steps(page, "on the first screen")
    page.select_option(".method", "dyna-q")
    steps(page, "while another method compiles", compiling=True)
    page.select_option(".method", "q-learning")
    page.select_option("#task", "cliff")
    page.click("#compare")
    steps(page, "of two methods on the cliff")
    page.click("#compare")
    page.set_input_files("#file", {"name": "big.txt", "mimeType": "", "buffer": BIG.encode()})
    steps(page, "on 50 x 50")
    env, method, count = td.gridworld(BIG), td.QLearning(alpha=0.5, epsilon=0.1), 10**8
    full = count / seconds(lambda: td.train(env, method, steps=count, seed=0))
    page.locator("#speed").fill("10")
    for view in ("Values and policy", "Q"):
        page.get_by_text(view, exact=True).click()
        page.click("#play")
        page.wait_for_timeout(1000)
        redraws, speed = page.evaluate(TIME_A_RUN)
        page.click("#play")
        row(
            f"50 x 50 at full speed, showing {view}",
            f"{redraws:.1f} redraws and {rate(speed)} steps a second: {speed / full:.0%} of train",
        )


if __name__ == "__main__":
    command = [sys.executable, "-m", "tdlab", "lab", "--no-browser"]
    with tempfile.TemporaryDirectory() as cache, sync_playwright() as playwright:
        variables = os.environ | {"NUMBA_CACHE_DIR": cache}
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
            try:
                browser = playwright.chromium.launch(
                    executable_path=shutil.which("chromium"),
                    args=["--disable-background-networking", "--disable-gpu"],
                )
                page = browser.new_page()
                page.goto(server.stdout.readline().split()[-1])
                measure(page)
            finally:
                server.send_signal(signal.SIGINT)
