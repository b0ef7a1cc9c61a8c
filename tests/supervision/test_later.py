import numpy as np

from kcml_framework.supervision.folds import later_fold


def test_the_earlier_rows_of_a_panel_can_be_split_again():
    people, years = np.divmod(np.arange(40 * 20), 20)
    first = later_fold(years * 1.0, people)
    second = later_fold(years[first.train] * 1.0, people[first.train])
    train, test = (first.train[rows] for rows in second)
    assert years[train].max() < years[test].min()
    assert not np.isin(people[test], people[train]).any()
