from kcml_pseudo_huber import NPair, PseudoHuberHinge, PseudoHuberMetric
from sklearn.datasets import load_wine

from kcml_framework.testing import check_loss


def test_the_losses_conform():
    check_loss(PseudoHuberHinge(delta=0.5))
    check_loss(NPair())


def test_the_method_proves_its_optimum():
    solution = PseudoHuberMetric().fit(*load_wine(return_X_y=True)).solution_
    assert solution.gap <= 1e-3
