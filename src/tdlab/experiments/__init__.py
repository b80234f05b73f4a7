"""The classic experiments. Each module here with a `run(report)` is one, named after its file."""

import importlib
import pkgutil
from pathlib import Path
from types import ModuleType

from tdlab.errors import TdlabError
from tdlab.experiments.report import Report
from tdlab.util.checks import one_of
from tdlab.util.output import writable
from tdlab.util.types import FilePath


def _modules() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(__path__))
    modules = {
        name.replace("_", "-"): importlib.import_module(f"{__name__}.{name}") for name in names
    }
    return {name: module for name, module in modules.items() if hasattr(module, "run")}


def catalogue() -> dict[str, str]:
    return {name: str(module.__doc__).splitlines()[0] for name, module in _modules().items()}


def reproduce(name: str, folder: FilePath, *, quick: bool = False, seed: int = 0) -> Report:
    """Run one experiment, and save its figure in `folder`."""
    module = _modules()[one_of("experiment", name, catalogue())]
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise TdlabError(f"Cannot make the folder {folder}: {error.strerror}.") from None
    report = Report(name, catalogue()[name], writable(Path(folder, f"{name}.png")), quick, seed)
    module.run(report)
    report.save_figure()
    return report
