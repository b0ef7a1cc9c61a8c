"""The model written out for cvxpy from its formulas, with nothing of KCML's but the constraints."""

import cvxpy as cp
import numpy as np
from scipy.linalg import logm

LOSSES = {
    "hinge": cp.pos,
    "squared_hinge": lambda u: cp.square(cp.pos(u)),
    "huber_hinge": lambda u: cp.huber(cp.pos(u), 0.5),
    "logistic": cp.logistic,
    "exponential": cp.exp,
    "linear": lambda u: u,
}


def top_share(losses, weights, share=0.1):
    edge = cp.Variable()
    return edge + weights @ cp.pos(losses - edge) / (share * weights.sum())


REDUCERS = {
    "sum": lambda losses, weights: weights @ losses,
    "mean": lambda losses, weights: weights @ losses / weights.sum(),
    "max": lambda losses, weights: cp.max(losses),
    "top_share": top_share,
    "log_sum_exp": lambda losses, weights: cp.log_sum_exp(losses + np.log(weights)),
}


def frobenius(M, prior=0.0):
    return cp.sum_squares(cp.vec(M, order="C") - (prior * np.eye(M.shape[0])).ravel()) / 2


def von_neumann(M, prior=None):
    prior = np.eye(M.shape[0]) if prior is None else prior
    return np.trace(prior) - cp.von_neumann_entr(M) - cp.trace(M @ logm(prior).real) - cp.trace(M)


def optimum(X, constraints, penalty, loss, reducer, C, diagonal=False, psd=True):
    """Return the least objective. ``penalty(M)`` is an expression, or a list with constraints."""
    size, weights = X.shape[1], constraints.weights
    M = cp.Variable((size, size), symmetric=True)
    conditions = [M >> 0] * psd + [cp.upper_tri(M) == 0] * diagonal

    def distances(first, second):
        z = X[constraints.indices[:, first]] - X[constraints.indices[:, second]]
        return cp.sum(cp.multiply(z @ M, z), axis=1)

    if constraints.indices.shape[1] == 3:
        scores, targets = distances(0, 2) - distances(0, 1), 1.0
    elif constraints.bounds is None:
        scores, targets = cp.multiply(constraints.signs, distances(0, 1) + cp.Variable()), 1.0
    else:
        scores = cp.multiply(constraints.signs, distances(0, 1))
        targets = constraints.signs * constraints.bounds
    if loss == "logdet_slack":
        slack = cp.Variable(len(weights))
        conditions.append(slack <= scores)
        losses = slack / targets - 1 - cp.log(slack / targets)
    else:
        losses = LOSSES[loss](targets - scores)
    terms = given if isinstance(given := penalty(M), list) else [given]
    conditions += [each for each in terms if isinstance(each, cp.Constraint)]
    value = sum(each for each in terms if not isinstance(each, cp.Constraint))
    program = cp.Problem(cp.Minimize(value + C * REDUCERS[reducer](losses, weights)), conditions)
    return program.solve(solver="CLARABEL")
