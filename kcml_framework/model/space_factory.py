"""The interface of a space as a part: what makes the :class:`Space` of each fit."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from kcml_framework.model.loss import Loss
from kcml_framework.model.part import Part
from kcml_framework.model.space import Space
from kcml_framework.support.types import Matrix


class SpaceFactory(Part, ABC):
    """The settings of a space, which a recipe names and ``kcml_spaces`` registers."""

    #: The class of the spaces that it makes.
    makes: ClassVar[type[Space]]

    @abstractmethod
    def make(self, X: Matrix, supervision: Any, loss: Loss, n_components: int | None) -> Space:
        """Return the space in which to fit this loss to these scaled rows."""

    def refusal(self, recipe: Any) -> str | None:
        """Say why it does not go with the other parts of this recipe, or return None."""
        return None
