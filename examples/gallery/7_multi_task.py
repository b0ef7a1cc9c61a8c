"""
Related tasks
=============

:class:`~kcml_plugins.methods.MultiTaskMetric` gives each task the metric M₀ + V, and ``mu`` is the
price of a task's own V. The four tasks here are generated: in each, the classes differ along two
features that all tasks share and one of the task's own. The other features are noise.
"""

import matplotlib.pyplot as plt
import numpy as np

from kcml_framework import knn_error
from kcml_plugins.methods import DoubletSVM, MultiTaskMetric

N_TASKS = 4


def draw(n_per_task, random):
    tasks = np.repeat(np.arange(N_TASKS), n_per_task)
    y = np.arange(len(tasks)) % 2
    X = random.randn(len(tasks), 10)
    X[:, :2] += 1.5 * y[:, None]
    X[np.arange(len(X)), 2 + tasks] += 1.5 * y
    return X, y, tasks


errors = {}
for seed in range(5):
    random = np.random.RandomState(seed)
    (X, y, tasks), (X_test, y_test, test_tasks) = draw(30, random), draw(200, random)
    learners = {mu: MultiTaskMetric(mu=mu).fit(X, y, tasks) for mu in (100, 1, 0.1)}
    for task in range(N_TASKS):
        own, asked = tasks == task, test_tasks == task
        metrics = {f"mu={mu}": learner.metric_for(task) for mu, learner in learners.items()}
        metrics["each task apart"] = DoubletSVM().fit(X[own], y[own]).metric_
        for name, metric in metrics.items():
            rows, queries = metric.transform(X[own]), metric.transform(X_test[asked])
            errors.setdefault(name, []).append(knn_error(rows, y[own], queries, y_test[asked]))
        euclidean = knn_error(X[own], y[own], X_test[asked], y_test[asked])
        errors.setdefault("Euclidean", []).append(euclidean)

for name, values in errors.items():
    print(f"{name:15} 1-NN error {np.mean(values):.1%}")

# %%
# With so few rows in a task, every setting beats Euclidean distance, and they differ little from
# one another: sharing gains next to nothing here. A large ``mu`` pools the tasks, and a small one
# learns them apart. With more rows, the pictures show the shared features and each task's own.
#
# ``transform(X, tasks)`` maps each row by its task's metric. A task that was not seen gets M₀.

learner = MultiTaskMetric(mu=1.0).fit(*draw(200, random))
print(learner.transform(X_test, test_tasks).shape)

names = ["unseen", *range(N_TASKS)]
figure, axes = plt.subplots(1, len(names), figsize=(11, 2.6), layout="constrained")
for axis, task in zip(axes, names, strict=True):
    M = learner.metric_for(task).get_mahalanobis_matrix()
    axis.imshow(M / np.abs(M).max(), cmap="RdBu_r", vmin=-1, vmax=1)
    axis.set(title=f"task {task}", xticks=[], yticks=[])
