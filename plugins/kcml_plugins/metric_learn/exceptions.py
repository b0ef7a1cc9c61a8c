"""The errors that a program for metric-learn may catch."""

from numpy.linalg import LinAlgError

from kcml_framework.model.solver import UnboundedError


class PreprocessorError(Exception):
    """The preprocessor failed to turn identifiers into rows."""


class NonPSDError(LinAlgError):
    """A matrix that must be positive definite, or semidefinite, is not."""


class NoMinimumError(UnboundedError, RuntimeError):
    """SDML has no minimum. metric-learn raises a ``RuntimeError`` there."""
