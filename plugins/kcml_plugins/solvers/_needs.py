"""Reasons for refusing a problem that several solvers share."""

from kcml_framework.extend import Problem


def frobenius(problem: Problem) -> str | None:
    """Require a regularizer made of a Frobenius term and, perhaps, linear ones."""
    if problem.quadratic is None or problem.quadratic.curvature <= 0:
        return f"it needs a Frobenius regularizer, and got {problem.regularizer!r}"
    return None


def box(problem: Problem) -> str | None:
    """Require a loss with a box-and-quadratic dual."""
    if not problem.loss.offers("box"):
        return f"it needs a hinge-like loss, and got {problem.loss!r}"
    return None


def gradient_or_prox(problem: Problem) -> str | None:
    """Require that each term of the regularizer can be used by a first-order method."""
    for term in problem.regularizer.terms():
        if not (term.offers("gradient") or term.offers("prox")):
            return f"it needs a regularizer with a gradient or a prox, and got {term!r}"
    return None
