from kcml_pseudo_huber import PseudoHuberHinge, PseudoHuberMetric
from sklearn.datasets import load_wine

from kcml_framework.testing import check_loss


def test_the_loss_conforms():
    check_loss(PseudoHuberHinge(delta=0.5))


def test_the_method_proves_its_optimum():
    solution = PseudoHuberMetric().fit(*load_wine(return_X_y=True)).solution_
    assert solution.gap <= 1e-3
