"""CPU time and peak memory of reading data and shipping policies, at usual size and ten times that.

Each is measured in a new process: the call alone in Python, and the whole command.
Name some cases to run only those, as in `python benchmarks/readers.py xlsx counts`.
"""

import gzip
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from common import header, row

# This process imports nothing large, since its children would inherit its peak memory.
LOG = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
log = pd.DataFrame(rng.integers([100, 3, 9, 100], size=(n, 4)))
log.columns = ["state", "action", "reward", "next_state"]
"""
CSV = ".to_csv(path, index=False)"
FIELDS = "log.assign(sky=log.state % 2, next_sky=log.next_state % 2).rename(columns=NAMES)"
NAMES = {"state": "stock", "next_state": "next_stock"}
MONEY = "log.assign(reward=[f'${x:,.2f}' for x in rng.uniform(0, 1e4, n)])"
UNBROKEN = "log.drop(columns='next_state')"
TABLE = """log.assign(state=pd.Series(log.index // 3, dtype='Int64').where(log.index % 3 == 0),
    probability=0.3333).drop(columns='action')"""
MAP = """open(path, 'w').write(f'type octile\\nheight {n // 100}\\nwidth 100\\nmap\\n'
    + ('.' * 99 + 'T\\n') * (n // 100))"""
# The rows, the file, how to write it, and any options, in Python and on the command line.
FILES = {
    "csv": (100_000, "a.csv", f"log{CSV}"),
    "gzip": (100_000, "a.csv.gz", f"log{CSV}"),
    "jsonl": (100_000, "a.jsonl", "log.to_json(path, orient='records', lines=True)"),
    "xlsx": (10_000, "a.xlsx", "log.to_excel(path, index=False)"),
    "utf-16": (100_000, "a.txt", "log.to_csv(path, index=False, encoding='utf-16')",
               "encoding='utf-16'", "--encoding utf-16"),
    "fields": (100_000, "a.csv", FIELDS.replace("NAMES", str(NAMES)) + CSV,
               "columns={'state': ['stock', 'sky']}", "--column state=stock,sky"),
    "bins": (100_000, "a.csv", f"{UNBROKEN}.assign(state=rng.random(n)){CSV}",
             "bins=20", "--bins 20"),
    "arrival": (100_000, "a.csv", UNBROKEN + CSV, "reward_on='arrival'", "--reward-on arrival"),
    "counts": (100_000, "a.csv", f"log.assign(count=rng.integers(10**6, size=n)){CSV}"),
    "weights": (100_000, "a.csv", f"log.assign(weight=rng.random(n)){CSV}"),
    "money": (100_000, "a.csv", MONEY + CSV),
    "table": (30_000, "a.csv", TABLE + CSV),
    "map": (20_000, "a.map", MAP, "goals=(0, 0)", "-o goals=0,0"),
}  # fmt: skip
HELD = {
    "polars": "import polars; source = polars.from_pandas(log)",
    "arrow": "import pyarrow; source = pyarrow.table(log)",
    "records": "source = log.to_dict('records')",
    "matrices": "from scipy import sparse; source = [sparse.eye(n // 4, format='csr')] * 4",
    "dict": "source = {s: {0: [(1.0, s // 2, -1.0)]} for s in range(n // 10)}",
}
CALLS = {
    "table": "td.solve(source, gamma=0.9)",
    "map": "td.solve(td.make(source, {}))",
    "matrices": "td.MDP.from_arrays(source, np.ones(n // 4))",
    "dict": "td.make(source)",
}
# A table of n states, in two fields, and 3 actions with 2 outcomes each.
MODEL = """
import numpy as np, pandas as pd, tdlab as td
s, a, sold = np.indices((n, 3, 2)).reshape(3, -1)
s2 = np.clip(s % 100 + a - 2 * sold, 0, 99), (s // 100 + sold) % (n // 100)
table = pd.DataFrame(dict(stock=s % 100, day=s // 100, action=a, next_stock=s2[0], next_day=s2[1],
    probability=0.5, reward=-abs(s2[0] - 50) - a / 2, duration=1 + a))
table.to_csv("timed.csv", index=False)
table.drop(columns="duration").to_csv("model.csv", index=False)
open("rule.py", "w").write("def rule(s): return 2 * (s.stock < 50)")
"""
MADE = """
import tdlab as td
from rule import rule
options = dict(columns={"state": ["stock", "day"]}, gamma=0.95)
timed, best = td.make("timed.csv", **options), td.solve(td.make("model.csv", **options))
"""
SHIPPING = {
    "evaluate": ("td.evaluate(best.env, rule)", "evaluate model.csv --policy rule.py:rule"),
    "to_frame": ("best.to_frame()", "solve model.csv --csv policy.csv"),
    "simplify": ("best.simplify()", "solve model.csv --simplify"),
    "export": ("best.export('policy.py')", "solve model.csv --export policy.py"),
    "timed solve": ("td.solve(timed)", "solve timed.csv"),
    "horizon solve": ("td.solve(best.env, horizon=50)", "solve model.csv --horizon 50"),
}
TIMED = """
import time, tdlab as td
td.fit([dict(state=0, action=0, reward=1, next_state=0)])
started = time.process_time()
{}
print(time.process_time() - started)
"""


def measured(*arguments, status=0):
    """Run Python. Return its CPU time, its peak memory in MB, and what it printed."""
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen([sys.executable, *arguments], **output) as child:
        printed = child.stdout.read()
        _, code, usage = os.wait4(child.pid, 0)
    assert bool(code) == bool(status), printed
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed


def in_python(name, setup, options=""):
    call = CALLS.get(name, "td.fit(source, {})").format(options)
    call = SHIPPING[name][0] if name in SHIPPING else call
    _, memory, printed = measured("-c", setup + TIMED.format(call))
    return f"{float(printed):.2f} s, {memory:.0f} MB"


def on_command_line(*words, status=0):
    cpu, memory, _ = measured("-m", "tdlab", *words, status=status)
    return f"{cpu:.1f} s, {memory:.0f} MB"


def bombs():
    """Yield files that are small until they are unpacked."""
    Path("bomb.csv.gz").write_bytes(gzip.compress(b"0,0,0,0\n" * 2**21) * 1000)
    yield "bomb.csv.gz"
    measured("-c", f"n = 9{LOG}log.to_excel('a.xlsx', index=False)")
    far = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row>'
    for name, rows, times in [("far.xlsx", far, 1), ("bomb.xlsx", b"<row/>" * 2**20, 200)]:
        with zipfile.ZipFile("a.xlsx") as old, zipfile.ZipFile(name, "w", 8) as new:
            for member in old.namelist():
                with new.open(member, "w") as file:
                    head, *tail = re.split(b"(?=</sheetData>)", old.read(member))
                    file.writelines([head, *[rows] * times * len(tail), *tail])
        yield name


def main(chosen):
    header("Case", "Rows", "Python", "Ten times", "Command", "Ten times")
    for name in chosen or [*FILES, *HELD, *SHIPPING, "bombs"]:
        if name in HELD:
            times = (in_python(name, f"n = {n}{LOG}{HELD[name]}") for n in (100_000, 1_000_000))
            row(name, "10,000" if name == "dict" else "100,000", *times, "", "")
        elif name in FILES:
            rows, path, write, options, flags = (*FILES[name], "", "")[:5]
            python, command = [], []
            for n in (rows, 10 * rows):
                measured("-c", f"n, path = {n}, {path!r}{LOG}{write}")
                python.append(in_python(name, f"source = {path!r}", options))
                verb = "solve" if name in CALLS else "fit"
                command.append(on_command_line(verb, path, "--gamma", "0.9", *flags.split()))
            row(name, f"{rows:,}", *python, *command)
        elif name in SHIPPING:
            python, command = [], []
            words = f"{SHIPPING[name][1]} --column state=stock,day --gamma 0.95".split()
            for n in (10_000, 100_000):
                measured("-c", f"n = {n}{MODEL}")
                python.append(in_python(name, MADE))
                command.append(on_command_line(*words))
            row(name, "60,000", *python, *command)
        else:
            for path in bombs():
                row(path, "refused", "", "", on_command_line("fit", path, status=1), "")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        main(sys.argv[1:])
        os.chdir("..")
