import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from tdlab.jit import patience

# Small jobs would run uncompiled, and then the tests would compare plain Python with itself.
patience.enabled = False

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
os.environ.setdefault("SDL_AUDIODRIVER", "dummy")

# A shell starts background jobs with Ctrl-C ignored, and some tests press it.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Compiled code leaves millions of lasting objects, and each search for garbage visits them all.
gc.set_threshold(200_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# These files start first, so that no worker is left alone with one at the end.
SLOWEST = ("docs", "rules", "training", "studies", "lost_work", "live", "own_code", "cli")


def pytest_collection_modifyitems(items):
    places = {f"test_{name}": place for place, name in enumerate(SLOWEST)}
    items.sort(key=lambda item: places.get(item.path.stem, len(places)))


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _plain_if_marked(request, monkeypatch):
    if request.node.get_closest_marker("plain"):
        for module in ("core.driver", "studies.trials"):
            monkeypatch.setattr(f"tdlab.{module}.can_compile", lambda: False)
