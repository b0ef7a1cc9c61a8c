"""The parameters of the methods that mine each row's nearest rows."""

from kcml_framework.extend import Method, parameters


@parameters
class NearestMethod(Method):
    """A method over each row's nearest rows of its own class and of the others.

    Parameters
    ----------
    n_similar, n_dissimilar : int
        How many of each: the paper's m₁ and m₂.
    """

    n_similar: int = 2
    n_dissimilar: int = 2
