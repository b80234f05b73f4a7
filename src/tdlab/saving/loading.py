"""`load`: what `save` wrote."""

from typing import Any

from tdlab.errors import TdlabError
from tdlab.saving.archive import read_archive
from tdlab.saving.runs import read_run
from tdlab.saving.studies import read_study
from tdlab.studies.study import Study
from tdlab.training.run import Run
from tdlab.util.types import FilePath


def load(path: FilePath, *, env: Any = None, method: Any = None) -> Run | Study:
    """Open a saved run or study. Loading runs no code, and imports nothing that the file names.

    The tables and `act` always come back. To grade or resume with your own environment or
    method, pass it in again.
    """
    header, arrays = read_archive(path)
    try:
        if header["kind"] == "study":
            return read_study(header, arrays)
        return Run(**read_run(header, arrays, env, method))
    except TdlabError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise TdlabError(f"{path} is damaged: {error!r}.") from error
