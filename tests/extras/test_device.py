"""Fits on a PyTorch device. It is the CPU here; a GPU runs the same code."""

import contextlib

import numpy as np
import pytest

from cases import ALL_RECIPES, EVERY_METHOD, REFERENCE, blobs, fit_reference, search, small_wine
from kcml_framework import Loss, MetricLearner, TooLargeError
from kcml_framework.compute import tensors
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.steps import StepEvaluator
from kcml_plugins.losses import Logistic
from kcml_plugins.methods import (
    LMNN,
    MLKR,
    NCA,
    DoubletSVM,
    MultiTaskMetric,
    SearchAdapter,
    TripletSVM,
)
from kcml_plugins.solvers import _quasi_newton
from kcml_plugins.spaces import cosine

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore::UserWarning")]
pytestmark.append(pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"))


@pytest.fixture(autouse=True)
def torch():
    """Give PyTorch on one thread: on arrays this small, its threads only wait for each other."""
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(before)


def clusters(n_rows, size=6, spread=3):
    random = np.random.RandomState(0)
    y = random.randint(4, size=n_rows)
    return random.randn(n_rows, size) + spread * random.randn(4, size)[y], y


@pytest.fixture
def crossings(torch, monkeypatch):
    """Give a context in which the shape of all that enters or leaves PyTorch is recorded."""

    @contextlib.contextmanager
    def recording(shapes):
        def spied(function):
            def spy(array, *more, **named):
                shapes.append(tuple(np.shape(array)))
                return function(array, *more, **named)

            return spy

        with monkeypatch.context() as patch:
            for name in ("numpy", "tolist"):
                patch.setattr(torch.Tensor, name, spied(getattr(torch.Tensor, name)))
            for name in ("from_numpy", "tensor", "as_tensor"):
                patch.setattr(torch, name, spied(getattr(torch, name)))
            yield

    return recording


@pytest.fixture
def in_steps(crossings, monkeypatch):
    """Record the sizes that cross during L-BFGS's steps, and the types of its vectors."""
    shapes, kinds, descend = [], [], _quasi_newton.descend

    def watched(function, start, *settings):
        kinds.append(str(start.position.dtype))
        with crossings(shapes):
            return descend(function, start, *settings)

    monkeypatch.setattr(_quasi_newton, "descend", watched)
    return lambda: (max(map(np.prod, shapes)), kinds)


class NumpyOnly(Loss):
    def value(self, scores, targets):
        assert type(scores) is np.ndarray
        return np.logaddexp(0, targets - scores)

    def derivative(self, scores, targets):
        return -np.exp(-np.logaddexp(0, scores - targets))


class NumpyOverride(Logistic):
    value = NumpyOnly.value


@pytest.mark.parametrize("tol", [1e-3, 1e-5])
@pytest.mark.parametrize("name", REFERENCE["objective"])
def test_every_optimum_is_reached(name, tol):
    solution = fit_reference(name, device="cpu", tol=tol).solution_
    assert solution.objective == pytest.approx(REFERENCE["objective"][name], rel=tol)
    assert solution.solver in ("lbfgs", "factored")


@pytest.mark.parametrize(
    "settings", [{}, {"structure": "diagonal"}, {"structure": "low_rank", "n_components": 2}]
)
def test_lists_and_structures_reach_the_native_objective(settings):
    here, there = (
        MetricLearner("frobenius", "softmax", "class_lists", device=device, tol=1e-7, **settings)
        .fit(*blobs())
        .solution_
        for device in (None, "cpu")
    )
    assert there.objective == pytest.approx(here.objective, rel=1e-5)


def fits(size=6):
    (X, y), (Q, D) = clusters(1200, size, spread=1), search(600, size=size)
    known = {name: (method(), X, y) for name, method in ALL_RECIPES.items()}
    return known | {
        "mlkr": (MLKR(), X, X[:, 0] * X[:, 1]),
        "floor": (NCA(floor=0.05), X, y),
        "exponential": (MetricLearner(loss="exponential"), X, y),
        "diagonal": (DoubletSVM(structure="diagonal"), X, y),
        "low rank": (TripletSVM(structure="low_rank", n_components=3), X, y),
        "cosine triplets": (MetricLearner(space="cosine", tol=0.01), X, y),
        "cosine pairs": (
            MetricLearner(loss="logistic", miner="random_doublets", space="cosine"),
            X,
            y,
        ),
        "adapter": (SearchAdapter(4), Q, D),
        "wider queries": (SearchAdapter(side="query"), np.hstack([Q, Q]), D),
        "wider documents": (SearchAdapter(side="query"), Q[:, :4], D),
        "query side": (SearchAdapter(side="query"), Q, D),
    }


# BoostMetric's reducer needs all the scores at once, and runs on the host.
@pytest.mark.parametrize("name", [name for name in fits() if name != "boostmetric"])
def test_steps_are_in_float32_and_nothing_as_long_as_the_constraints_crosses(name, in_steps):
    learner, X, y = fits()[name]
    learner.set_params(device="cpu").fit(X, y)
    largest, kinds = in_steps()
    size = X.shape[1] * (2 if name == "multi_task" else 1)
    assert largest <= max(size**2, learner.solution_.point.values.size) < len(X)
    assert kinds[0] == "torch.float32"


@pytest.mark.parametrize("name", fits())
def test_a_step_on_the_device_is_the_hosts(name, monkeypatch):
    learner, X, y = fits()[name]
    site_of, compared = type(backend_for("cpu")).evaluator, []

    def checked_site(backend, problem, float32):
        site = site_of(backend, problem, float32)
        native = type(problem.operator)(
            problem.X, problem.constraints, problem.space, backend_for()
        )
        M = problem.sized(problem.space.identity(), 1.0).values
        at, found = (M, None, np.full(native.n_biases, -0.9)), []
        for each in (site, StepEvaluator(native)):
            each.load(problem.summed)
            found.append(each.loss_and_gradient(*at))
        for ours, theirs in zip(found[0][:3], found[1][:3], strict=True):
            assert np.linalg.norm(np.ravel(ours - theirs)) <= 1e-4 * np.linalg.norm(theirs)
        compared.append(problem)
        return site

    monkeypatch.setattr(type(backend_for("cpu")), "evaluator", checked_site)
    learner.set_params(device="cpu").fit(X, y)
    assert compared


@pytest.mark.parametrize("name", fits())
def test_the_objective_is_the_native_one_within_tol(name):
    learner, X, y = fits()[name]
    here, there = (learner.set_params(device=each).fit(X, y).solution_ for each in (None, "cpu"))
    assert there.converged and (here.gap is None) == (there.gap is None)
    # Where nothing is convex, or the lists are a sample, two paths need not end at one minimum.
    sure = here.convex and not here.sampled
    assert there.objective == pytest.approx(here.objective, rel=learner.tol if sure else 0.15)


@pytest.mark.parametrize("loss", [NumpyOnly(), NumpyOverride()])
def test_a_loss_that_knows_only_numpy_works_through_the_host(loss, in_steps):
    X, y = clusters(300)
    solution = MetricLearner(loss=loss, device="cpu").fit(X, y).solution_
    assert in_steps()[0] == len(solution.dual)
    expected = MetricLearner(loss="logistic", device="cpu").fit(X, y).solution_.objective
    assert solution.objective == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", [TripletSVM, LMNN])
def test_no_native_search_or_product_is_used(method, monkeypatch):
    expected = method().fit(*small_wine()).solution_.objective
    for name in ("search_classes", "search_queries", "search_radii"):
        monkeypatch.delattr(f"kcml_framework.compute.neighbors.kernels.{name}")
    monkeypatch.delattr("kcml_framework.compute.native.NativeGeometry")
    found = method(device="cpu").fit(*small_wine()).solution_.objective
    assert found == pytest.approx(expected, rel=1e-3)


def test_the_search_by_cosine_is_the_native_one():
    Q, D = search(500)
    D[7] = 0
    found, expected = (backend_for(each).nearest_by_cosine(Q, D, 5) for each in ("cpu", None))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("settings", [{}, {"n_components": 2, "normalize": True}], ids=str)
@pytest.mark.parametrize("name", EVERY_METHOD)
def test_every_method_learns_from_a_tensor_what_it_does_from_an_array(name, settings, torch):
    X, y = small_wine()
    X[3, 1], y = 1e6, X[:, 0] if name == "mlkr" else y
    # A method that learns a cosine always normalises.
    taken = settings.keys() & EVERY_METHOD[name]().get_params()
    learner = EVERY_METHOD[name](device="cpu", **{key: settings[key] for key in taken})
    expected = learner.fit(X, y).solution_.objective
    mapped = learner.fit(torch.tensor(X), torch.tensor(y)).transform(torch.tensor(X))
    np.testing.assert_allclose(learner.solution_.objective, expected, rtol=learner.tol)
    np.testing.assert_allclose(mapped.numpy(), learner.transform(X), atol=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("settings", [{}, {"structure": "diagonal"}, {"clean": True}], ids=str)
def test_a_tensor_is_left_as_it_was_and_gives_a_tensor(settings, dtype, torch):
    X, y = clusters(200)
    tensor = torch.tensor(4 * X).to(getattr(torch, dtype))
    values, before = tensor.double().numpy(), tensor.clone()
    learner = LMNN(device="cpu", **settings)
    expected = learner.fit(values, y).solution_.objective
    mapped = learner.fit(tensor, y).transform(tensor)
    assert torch.equal(tensor, before)
    assert learner.solution_.objective == pytest.approx(expected, rel=1e-3)
    assert mapped.dtype == (torch.float64 if dtype == "int32" else torch.float32)
    np.testing.assert_allclose(mapped.numpy(), learner.transform(values), atol=1e-4)


def test_rows_of_several_tasks_give_a_tensor(torch):
    (X, y), tasks = clusters(200), np.arange(200) % 2
    learner = MultiTaskMetric(device="cpu").fit(torch.tensor(X), y, tasks)
    mapped = learner.transform(torch.tensor(X), tasks)
    np.testing.assert_allclose(mapped.numpy(), learner.transform(X, tasks), atol=1e-8)


@pytest.mark.parametrize("side", ["both", "query"])
def test_an_adapter_takes_and_gives_tensors(side, torch):
    Q, D = search(400)
    expected = SearchAdapter(side=side).fit(Q, D)
    adapter = SearchAdapter(side=side, device="cpu").fit(torch.tensor(Q), torch.tensor(D))
    for name, rows in (("transform_queries", Q), ("transform_documents", D)):
        mapped = getattr(adapter, name)(torch.tensor(rows))
        np.testing.assert_allclose(mapped.numpy(), getattr(expected, name)(rows), atol=0.02)


def test_a_bad_tensor_is_refused_with_the_place(torch):
    X, y = blobs()
    learner, tensor = TripletSVM(device="cpu").fit(X, y), torch.tensor(X)
    with pytest.raises(ValueError, match="has 3 features"):
        learner.transform(tensor[:, :3])
    tensor[5, 2] = np.nan
    for call in (learner.transform, lambda rows: learner.fit(rows, y)):
        with pytest.raises(ValueError, match="NaN at row 5, column 2"):
            call(tensor)


def test_a_job_is_blocked_to_fit_a_small_device_or_refused(monkeypatch):
    X, y = clusters(500)
    expected = TripletSVM().fit(X, y).solution_.objective
    monkeypatch.setattr(tensors, "free_bytes", lambda device: 5e5)
    assert tensors.block_entries("cpu") < len(X) ** 2 / 10
    found = TripletSVM(device="cpu").fit(X, y).solution_.objective
    assert found == pytest.approx(expected, rel=1e-3)
    for free, stage in ((1e5, "Solving over"), (1e4, "Searching 500 rows")):
        monkeypatch.setattr(tensors, "free_bytes", lambda device, free=free: free)
        with pytest.raises(TooLargeError, match=f"{stage}.* GB on cpu.*device=None"):
            TripletSVM(device="cpu").fit(X, y)


def test_a_device_that_runs_out_all_the_same_raises_the_same_error(torch, monkeypatch):
    def run_out(*arguments, **named):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(torch.Tensor, "topk", run_out)
    with pytest.raises(TooLargeError, match="ran out of memory"):
        TripletSVM(device="cpu").fit(*blobs())


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="cannot use `device='abacus'`"):
        TripletSVM(device="abacus").fit(*blobs())


@pytest.mark.parametrize("mode", ["inference_mode", "autocast"])
def test_the_callers_mode_changes_nothing(torch, mode):
    (X, y), learner = clusters(3000, 200), TripletSVM(device="cpu", n_jobs=2, tol=0.1)
    expected = learner.fit(torch.tensor(X, dtype=torch.float32), y).components_
    with torch.inference_mode() if mode == "inference_mode" else torch.autocast("cpu"):
        rows = torch.tensor(X, dtype=torch.float32)
        mapped = learner.fit(rows, y).transform(rows)
    np.testing.assert_array_equal(learner.components_, expected)
    np.testing.assert_allclose(mapped, X @ expected.T, atol=1e-4)


def test_a_tensors_own_device_is_as_good_as_its_name(torch, crossings):
    (X, y), shapes = clusters(20_000, 40), []
    rows = torch.tensor(X)
    learner = TripletSVM(device=rows.device).fit(rows[:300], y[:300])
    with crossings(shapes):
        mapped = learner.transform(rows)
    assert isinstance(mapped, torch.Tensor)
    assert [shape for shape in shapes if np.prod(shape) > 100] == [(40, 40)]
    np.testing.assert_allclose(learner.set_output(transform="pandas").transform(rows), mapped)


def test_an_adapters_steps_map_only_the_listed_rows(monkeypatch):
    (Q, D), sizes, units = search(4000), [], cosine._DeviceCosines._units
    monkeypatch.setattr(
        cosine._DeviceCosines,
        "_units",
        lambda self, L: sizes.append(len(self._X)) or units(self, L),
    )
    here, there = (
        SearchAdapter(device=each).fit(Q[:30], D, np.c_[:30, :30]) for each in (None, "cpu")
    )
    assert 0 < max(sizes) <= 30 * 33
    assert there.solution_.objective == pytest.approx(here.solution_.objective, rel=0.01)


def test_the_memory_of_a_gpu_is_asked_for_by_its_number(torch, monkeypatch):
    answers = {"memory_reserved": {3: 5}, "memory_allocated": {3: 2}, "mem_get_info": {3: (10, 99)}}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer.__getitem__)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    assert tensors.free_bytes("cuda") == tensors.free_bytes("cuda:3") == 13
