"""The lab in Chromium, and the guards of its server. All share one browser and one server."""

import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

import tdlab as td
from tdlab.lab.menu import setup_of

BROWSERS = ("chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-gpu"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def address():
    """A server in plain Python, since compiling would take longer than all these tests."""
    command = [sys.executable, "-m", "tdlab", "lab", "--port", "0", "--no-browser"]
    variables = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as server:
        try:
            yield server.stdout.readline().split()[-1]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) in (0, 130)
        finally:
            server.kill()


@pytest.fixture(scope="module")
def browser():
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        (pytest.fail if os.environ.get("TDLAB_REQUIRE_BROWSER") else pytest.skip)("No Chromium.")
    with sync_playwright() as playwright:
        context = playwright.chromium.launch(executable_path=path, args=QUIET).new_context()
        context.grant_permissions(["clipboard-read", "clipboard-write"])
        yield context


@pytest.fixture
def page(browser, address):
    page, faults = browser.new_page(), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "400" in line.text or faults.append(line.text))
    page.on("request", lambda r: r.url.startswith(address.split("?")[0]) or faults.append(r.url))
    page.goto(address)
    expect(page.locator(".count")).to_have_text("0 steps, 0 episodes")
    yield page
    page.close()
    assert faults == []


def click(page, *names):
    for name in names:
        page.get_by_text(name, exact=True).first.dispatch_event("click")


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def shows(page, selector, pattern):
    expect(page.locator(selector).first).to_contain_text(re.compile(pattern))


def point_at(page, row, column, columns=6):
    box = page.locator(".board canvas").first.bounding_box()
    size = box["width"] / columns
    page.mouse.move(box["x"] + (column + 0.5) * size, box["y"] + (row + 0.5) * size)


def saved_map(page):
    with page.expect_download() as download:
        click(page, "Save map")
    return td.gridworld(Path(download.value.path()).read_text()).grid


def test_steering_going_back_and_each_view(page):
    press(page, "ArrowUp " * 3 + "ArrowRight " * 4)
    shows(page, ".count", "^7 steps")
    press(page, "ArrowRight")
    shows(page, ".update", r"Q\(22, →\) ← .*\s+= 0 \+ 0.5 × \[1 − 0\] = 0.5")
    pictures = set()
    for view, high in (
        ("Q", "0.5"),
        ("Visits", "1"),
        ("Error", "0.9"),
        ("Values and policy", ".5"),
    ):
        click(page, view)
        shows(page, "#legend", f"{high}unvisited")
        pictures.add(page.locator(".board canvas").evaluate("canvas => canvas.toDataURL()"))
    assert len(pictures) == 4
    point_at(page, 0, 4)
    shows(page, "#status", "State 22: value 0.5, ↑ 0, ↓ 0, → 0.5, ← 0, visits 1, error 0.5")
    click(page, "Copy as code")
    shows(page, "dialog", "will not match the screen, since you steered")
    click(page, "Close")
    for button, count in [
        ("Back a step", "^7 steps, 0 episodes"),
        ("Step", "^8 steps"),
        ("Back an episode", "^0 steps"),
        ("Episode", "1 episode$"),
        ("Reset", "^0 steps"),
    ]:
        click(page, button)
        shows(page, ".count", count)


def test_drawing_by_mouse_and_keyboard_keeps_the_run(page):
    press(page, "e")
    shows(page, ".count", "1 episode$")
    click(page, "■ Wall")
    point_at(page, 2, 3)
    page.mouse.down()
    point_at(page, 2, 4)
    page.mouse.up()
    press(page, "4 Space 6 ArrowRight Space 7 Shift+ArrowRight 3 Shift+ArrowRight")
    page.get_by_label("Slip").fill("0.2")
    press(page, "Tab")
    grid = saved_map(page)
    assert list(map("".join, grid.cells)) == ["C..G.G", ".##.#C", "...##.", "S.#..."]
    assert (grid.wind, grid.rewards[19]) == ([0, 0, 1, 0, 0, 0], 1)
    click(page, "Copy as code")
    shows(page, "dialog", r"changed in mid-run[\s\S]*slip=0.2")
    shows(page, ".count", "1 episode$")


def test_map_files_sizes_and_tables(page):
    def upload(text):
        page.set_input_files("#file", {"name": "a.txt", "mimeType": "", "buffer": text.encode()})

    upload("S.#\n..G(5)\n")
    expect(page.locator("#width")).to_have_value("3")
    page.get_by_label("Width").fill("4")
    press(page, "Tab")
    expect(page.locator(".board canvas")).to_have_attribute("aria-label", "A grid of 4 by 2 cells")
    assert saved_map(page).rewards == {2: 5}
    upload("S<b>x</b>G")
    shows(page, "#notice", "'<'")
    upload("S" + "." * 50 + "G")
    shows(page, "#notice", "up to 50 x 50")
    page.select_option("#task", "Taxi-v4")
    click(page, "Step")
    expect(page.locator("td.td-written")).to_have_text("−0.5")


def test_the_cliff_is_one_click_and_its_python_can_be_copied(page):
    click(page, "Sarsa vs Q-learning on the cliff")
    page.locator("#speed").fill("10")
    expect(page.locator(".grade").last).to_contain_text("earns -13; best -13: optimal")
    click(page, "Copy as code", "Copy the Python")
    shows(page, "dialog", "exactly the values")
    counts = [text.split()[0].replace(",", "") for text in page.locator(".count").all_inner_texts()]
    assert counts[0] == counts[1]
    copied = page.evaluate("navigator.clipboard.readText()")
    assert re.search(rf"td.Sarsa\(alpha=0.2[\s\S]*steps={counts[0]}, seed=0", copied)
    label = page.locator("#charts canvas").first.get_attribute("aria-label")
    assert re.fullmatch(r"Return per episode: −[\d.]+, −[\d.]+", label)


def test_the_pole_is_one_click_and_moves(page):
    click(page, "CartPole in buckets")
    shows(page, ".update", "reward 1")
    picture = page.locator(".pole").evaluate("canvas => canvas.toDataURL()")
    expect(page.locator(".count")).not_to_have_text(page.locator(".count").inner_text())
    assert picture != page.locator(".pole").evaluate("canvas => canvas.toDataURL()")
    shows(page, ".grade", "Greedy policy lasts")


def test_no_goal_and_divergence_say_so_and_can_be_mended(page):
    page.select_option("#task", "maze")
    expect(page.locator("#width")).to_have_value("9")
    click(page, "Run")
    press(page, "8" + " ArrowRight" * 8 + " Space")
    shows(page, "#notice", "no goal. Draw one")
    expect(page.get_by_role("button", name="Run")).to_be_disabled()
    press(page, "3 ArrowDown Space")
    expect(page.locator("#notice")).to_be_empty()

    page.select_option("#task", "cliff")
    page.select_option(".method", "td-lambda")
    page.select_option("[name=trace]", "accumulating")
    for name in ("alpha", "lam"):
        page.locator(f"[name={name}]").fill("1")
    page.locator("#speed").fill("10")
    click(page, "Run")
    shows(page, "#notice", "diverged. Lower alpha")
    shows(page, "#play", "Run")
    page.locator("[name=alpha]").fill("0.01")
    expect(page.locator("#notice")).to_be_empty()


def test_a_reload_keeps_the_work_and_a_closed_tab_stops_it(page, browser, address):
    click(page, "Run")
    shows(page, ".count", "^[1-9]")
    page.reload()
    shows(page, ".count", "^[1-9]")
    shows(page, "#play", "Run")
    second = browser.new_page()
    second.goto(address)
    shows(second, ".count", "^0 steps")
    click(second, "Run")
    shows(second, ".count", "^[1-9]")
    look = json.dumps({"tab": second.evaluate("sessionStorage.tab"), "do": "look"})
    second.close()
    steps = []
    for _ in range(3):
        steps.append(json.loads(ask(address, "/order", look)[1])["panes"][0]["steps"])
        page.wait_for_timeout(150)
    assert steps[1] == steps[2] > 0


def ask(address, path, body=None, token=None, **headers):
    parts = urlsplit(address)
    connection = http.client.HTTPConnection(parts.hostname, parts.port, timeout=30)
    query = parts.query if token is None else f"token={token}"
    connection.request("POST" if body else "GET", f"{path}?{query}", body, headers)
    with connection.getresponse() as response:
        return response.status, response.read().decode(), response.headers


def test_the_server_answers_only_its_own_page(address):
    assert address.startswith("http://127.0.0.1:")
    look = json.dumps({"tab": "guards", "do": "look"})
    for path, body in (("/", None), ("/menu", None), ("/order", look)):
        status, _, headers = ask(address, path, body)
        assert (status, headers["Content-Security-Policy"][:18]) == (200, "default-src 'none'")
        for wrong in ({"token": ""}, {"token": "%C3%A9"}, {"Host": "a.test"}, {"Origin": "null"}):
            assert ask(address, path, body, **wrong)[0] == 403
    for path in ("/server.py", "/../web/lab.js", "/%2e%2e/menu.py"):
        assert ask(address, path)[0] == 404
    assert ask(address, "/order", " " * 100_001)[0] == 413


def test_the_server_refuses_what_is_not_on_the_menu(address):
    Path("mine.txt").write_text("S.G")
    path, good = str(Path("mine.txt").resolve()), setup_of("cliff", "dyna-q")
    settings = good["methods"][0]["settings"]
    changes = [
        {"task": path},
        {"map": path},
        {"map": ["SG"]},
        {"map": "S G(1e999)"},
        {"seed": -1},
        {"options": {}},
        {"methods": good["methods"] * 3},
        {"methods": [{"name": "mine.py:Mine", "settings": settings}]},
        {"methods": [{"name": "dyna-q", "settings": settings | {"planning": 10**6}}]},
        {"methods": [{"name": "dyna-q", "settings": settings | {"alpha": "linear:1:0"}}]},
    ]
    orders = [{"do": "set", "setup": good | change} for change in changes]
    orders += [{"do": "quit"}, {"do": "run", "steps": "all"}, {"do": "steer", "action": 4}]
    for body in [*(json.dumps({"tab": "menu"} | order) for order in orders), "[", "[]", "[" * 9999]:
        assert ask(address, "/order", body)[0] == 400, body


def test_a_saved_trace_steps_and_plays_and_keeps_labels_as_text(browser, tmp_path):
    label = "</script><b>"
    env = td.simulator(
        lambda s, a, rng: (s, 1.0, False), start=label, actions=["stay"], compiled=False
    )
    td.trace(env, td.QLearning(alpha=0.5), gamma=0, steps=3).save(path := tmp_path / "trace.html")
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    press(page, "ArrowRight ArrowRight ArrowRight ArrowLeft")
    expect(page.locator("td")).to_have_text([label, "0.75", "0.75"])
    shows(page, "#text", f"Step 2, episode 1: state {label}")
    press(page, "Home + + Space")
    shows(page, "#count", "3 / 3")
    page.close()
    assert requests == [path.as_uri()]


def test_a_tab_that_was_dropped_says_so(page):
    page.evaluate("""async () => {
        for (let tab = 0; tab < 8; tab++) {
            const body = JSON.stringify({ tab, do: "reset" });
            await fetch(`order${location.search}`, { method: "POST", body });
        }
    }""")
    click(page, "Step")
    shows(page, "#notice", "only the eight tabs")


def test_walling_up_the_start_is_explained(page):
    press(page, "2 ArrowDown ArrowDown ArrowDown Space")
    shows(page, "#status", "State 0: the agent never acts here")
    page.locator(".board canvas").first.hover()
    page.mouse.move(0, 0)
    press(page, "s")
    shows(page, "#status", "has no S")
