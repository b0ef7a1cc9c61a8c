"""Ways to make one number of the constraints' losses: the paper's ρ."""

from kcml_plugins.reducers.log_sum_exp import LogSumExp
from kcml_plugins.reducers.sums import Mean, Sum
from kcml_plugins.reducers.worst import Max, TopShare

__all__ = ["LogSumExp", "Max", "Mean", "Sum", "TopShare"]
