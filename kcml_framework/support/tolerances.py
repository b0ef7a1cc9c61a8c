"""How small a quantity must be to count as rounding. Each is relative, and is for float64."""

import numpy as np

#: Two inputs this close differ only in their last bits.
LAST_BITS = 16 * float(np.finfo(np.float64).eps)
#: The error of a long sum, a matrix product or a singular value.
SUM_ROUNDING = 1e-13
#: How far rounding may carry a multiplier outside the domain of a conjugate, or a share past a
#: limit.
DOMAIN_ROUNDING = 1e-12
#: An eigenvalue of a scatter or a prior that is this small beside the largest is zero.
ZERO_EIGENVALUE = 1e-12
#: The error of a matrix, or a spread, that was rebuilt from a decomposition.
FACTOR_ROUNDING = 1e-10
#: A part this small beside the whole is nothing, after several steps that each round.
NEGLIGIBLE = 1e-9
#: A matrix from the user that is this near its transpose is symmetric.
ASYMMETRY = 1e-8
#: Steps may be taken in float32 if ``tol`` is at least this.
FLOAT32_TOL = 1e-4
