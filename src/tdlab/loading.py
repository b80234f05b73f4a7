"""`load`: what `save` wrote."""

from tdlab.envs.sources import Source
from tdlab.errors import TdlabError
from tdlab.methods.catalogue import MethodLike
from tdlab.saving.archive import read_archive
from tdlab.studies.study import Study
from tdlab.training.agent import Agent
from tdlab.training.reading import read_run
from tdlab.training.run import Run
from tdlab.util.types import FilePath, Option


def load(
    path: FilePath,
    *,
    env: "Source | None" = None,
    method: MethodLike | None = None,
    changed: bool = False,
    features: Option = None,
) -> Run | Study | Agent:
    """Open a saved run, study or agent. That runs no code, and imports nothing the file names.

    The tables and `act` always come back. To grade or resume with your own environment or
    method, pass it in again. An environment that is not the same problem is refused, unless
    you say that it has `changed` on purpose. An agent takes its own `features` function again.
    """
    saved = read_archive(path)
    try:
        if saved["kind"] == "agent" and env is None:
            return Agent._from_saved(saved, method, features)
        if saved["kind"] == "agent" or features is not None:
            raise TdlabError("Only an agent is loaded with features, and it takes no env.")
        if saved["kind"] == "run":
            return read_run(saved, env, method, changed)
        if env is not None or method is not None:
            raise TdlabError(f"{path} holds a study, which takes no env or method.")
        return Study.from_saved(saved)
    except TdlabError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TdlabError(f"{path} is damaged: {error!r}.") from error
