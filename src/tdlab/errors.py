"""The errors that users see."""


class TdlabError(ValueError):
    """A mistake in the input. The message names the cause and, where there is one, the fix."""


class DivergenceError(TdlabError):
    """A value estimate became NaN or infinite."""


class NoFiniteAnswerError(TdlabError):
    """The problem's optimal value is infinite or undefined."""


class CompileError(TdlabError):
    """A user's function or method uses Python that cannot be compiled."""
