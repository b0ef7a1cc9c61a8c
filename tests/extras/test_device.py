"""Fits on a PyTorch device: the one that ``KCML_TEST_DEVICE`` names, or else the CPU."""

import contextlib
import warnings
from functools import partial

import numpy as np
import pytest

from cases import (
    ALL_RECIPES,
    DEVICE,
    EVERY_METHOD,
    REFERENCE,
    blobs,
    fit_reference,
    search,
    small_wine,
)
from kcml_framework import (
    Loss,
    MetricLearner,
    Regularizer,
    TooLargeError,
    UnsupportedError,
    registered,
)
from kcml_framework.compute import tensors
from kcml_framework.compute.choice import backend_for
from kcml_framework.compute.neighbors import device as searches
from kcml_framework.registry import resolve
from kcml_framework.support.linalg import symmetric_part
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
from kcml_plugins.regularizers import Frobenius, LogDet, VonNeumann
from kcml_plugins.solvers import _quasi_newton
from kcml_plugins.spaces import cosine

pytestmark = [pytest.mark.extras, pytest.mark.filterwarnings("ignore::UserWarning")]
pytestmark.append(pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning"))


@pytest.fixture(autouse=True)
def torch(monkeypatch):
    """Give PyTorch, made to refuse on the CPU what would fail on a GPU."""
    import torch

    def refuse(*arguments, **named):
        raise TypeError("NumPy cannot read a tensor on a GPU.")

    monkeypatch.setattr(torch.Tensor, "__array__", refuse)
    # On arrays this small, threads only wait for each other.
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    # A tensor that is made without naming its device goes with no other.
    with torch.device("meta"):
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
                # A default device makes PyTorch enter a method twice, which is one crossing.
                count = len(shapes)
                result = function(array, *more, **named)
                shapes[count:] = [tuple(np.shape(array))]
                return result

            return spy

        with monkeypatch.context() as patch:
            for name in ("numpy", "tolist"):
                patch.setattr(torch.Tensor, name, spied(getattr(torch.Tensor, name)))
            new = torch.Tensor.new_tensor
            patch.setattr(
                torch.Tensor, "new_tensor", lambda like, array: spied(partial(new, like))(array)
            )
            for name in ("from_numpy", "tensor", "as_tensor"):
                patch.setattr(torch, name, spied(getattr(torch, name)))
            yield

    return recording


@pytest.fixture
def in_steps(crossings, monkeypatch):
    """Give what returns the size of the largest array that crossed during L-BFGS's steps."""
    shapes, descents, descend = [], [], _quasi_newton.descend

    def watched(function, start, *settings):
        descents.append(start.position.device)
        with crossings(shapes):
            return descend(function, start, *settings)

    monkeypatch.setattr(_quasi_newton, "descend", watched)
    return lambda: max(map(np.prod, shapes), default=0) if descents else np.inf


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
    solution = fit_reference(name, device=DEVICE, tol=tol).solution_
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
        for device in (None, DEVICE)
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
def test_no_array_crosses_in_a_step(name, in_steps):
    learner, X, y = fits()[name]
    learner.set_params(device=DEVICE).fit(X, y)
    assert in_steps() == 0


@pytest.mark.parametrize("structure", ["full", "diagonal", "low_rank"])
@pytest.mark.parametrize("name", [*registered("regularizer"), "priors"])
def test_a_built_in_regularizer_needs_at_most_the_eigenvalues_on_the_host(
    name, structure, in_steps
):
    X, y = clusters(150, spread=1)
    priors = LogDet(prior="covariance") + Frobenius(prior="covariance")
    priors = priors if structure == "low_rank" else priors + VonNeumann(prior="covariance")
    regularizer = priors if name == "priors" else 0.5 * resolve("regularizer", name) + Frobenius()
    shape = {"structure": structure, "n_components": 3 if structure == "low_rank" else None}
    learner = MetricLearner(regularizer, "squared_hinge", tol=1e-4, **shape)
    if structure == "low_rank" and name in ("von_neumann", "trace_ball", "eigenvalue_box"):
        with pytest.raises(UnsupportedError):
            learner.set_params(device=DEVICE).fit(X, y)
        return
    there = learner.set_params(device=DEVICE).fit(X, y).solution_
    assert in_steps() <= X.shape[1]
    here = learner.set_params(device=None).fit(X, y).solution_
    assert there.objective == pytest.approx(here.objective, rel=1e-3 if here.convex else 0.05)


class NumpyOnlyPenalty(Regularizer):
    def value(self, M):
        assert type(M) is np.ndarray
        return np.sum(M**2) / 2

    def gradient(self, M):
        return np.array(M)


def test_a_regularizer_that_knows_only_numpy_works_through_the_host(in_steps):
    X, y = clusters(300)
    solution = MetricLearner(2 * NumpyOnlyPenalty(), device=DEVICE).fit(X, y).solution_
    assert in_steps() == X.shape[1] ** 2
    expected = MetricLearner(Frobenius(2)).fit(X, y).solution_.objective
    assert solution.objective == pytest.approx(expected, rel=1e-3)


def test_the_rows_cross_once_and_all_else_is_at_most_five_times_as_much(crossings):
    (X, y), shapes = clusters(3600, 384, spread=0.15), []
    with crossings(shapes):
        TripletSVM(device=DEVICE).fit(X.astype(np.float32), y)
    sizes = list(map(np.prod, shapes))
    assert [size for size in sizes if size > X.shape[1] ** 2] == [X.size]
    assert sum(sizes) <= 6 * X.size


def test_the_rows_on_the_device_are_the_hosts_after_clipping_and_cleaning():
    X, y = clusters(3000, 100, spread=1)
    X[7, 3], y[:300] = 1e7, y[300:600]
    learner = TripletSVM(device=DEVICE, clean=True)
    task = learner._prepare(X.astype(np.float32), y)
    assert len(task.doubtful) and task.scaling.clipped
    held = task.backend.rows(task.X)
    assert held.data_ptr() == task.backend.rows(task.X[:10]).data_ptr()
    np.testing.assert_array_equal(held.cpu().numpy(), task.X)


@pytest.mark.parametrize("name", fits())
def test_the_products_of_a_step_are_the_hosts(name, monkeypatch):
    learner, X, y = fits()[name]
    minimise, compared = _quasi_newton.minimise, []

    def checked(monitor, *more):
        problem = monitor.problem
        native = type(problem.operator)(
            problem.X, problem.constraints, problem.space, backend_for()
        )
        placed = problem.operator.placed().rough()
        M = problem.sized(problem.space.identity(), 1.0).values
        bias = np.full(native.n_biases, -0.9)
        dual = np.random.RandomState(0).rand(native.n_scores)
        for method, *given in (("scores", M, bias), ("adjoint", dual, M), ("bias_adjoint", dual)):
            ours = getattr(placed, method)(*map(placed.send, given)).cpu().numpy()
            theirs = getattr(native, method)(*given)
            assert np.linalg.norm(ours - theirs) <= 1e-4 * np.linalg.norm(theirs)
        compared.append(problem)
        minimise(monitor, *more)

    monkeypatch.setattr(_quasi_newton, "minimise", checked)
    learner.set_params(device=DEVICE).fit(X, y)
    assert compared


@pytest.mark.parametrize("name", fits())
def test_the_objective_is_the_native_one_within_tol(name):
    learner, X, y = fits()[name]
    here, there = (learner.set_params(device=each).fit(X, y).solution_ for each in (None, DEVICE))
    assert there.converged and (here.gap is None) == (there.gap is None)
    # Where nothing is convex, or the lists are a sample, two paths need not end at one minimum.
    sure = here.convex and not here.sampled
    assert there.objective == pytest.approx(here.objective, rel=learner.tol if sure else 0.15)


@pytest.mark.parametrize("loss", [NumpyOnly(), NumpyOverride()])
def test_a_loss_that_knows_only_numpy_works_through_the_host(loss, in_steps):
    X, y = clusters(300)
    solution = MetricLearner(loss=loss, device=DEVICE).fit(X, y).solution_
    assert in_steps() == len(solution.dual)
    expected = MetricLearner(loss="logistic", device=DEVICE).fit(X, y).solution_.objective
    assert solution.objective == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("method", [TripletSVM, LMNN])
def test_no_native_search_or_product_is_used(method, monkeypatch):
    expected = method().fit(*small_wine()).solution_.objective
    for name in ("search_classes", "search_queries", "search_radii"):
        monkeypatch.delattr(f"kcml_framework.compute.neighbors.kernels.{name}")
    monkeypatch.delattr("kcml_framework.compute.backends.NativeGeometry")
    found = method(device=DEVICE).fit(*small_wine()).solution_.objective
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("product", ["scatter", "diagonal_scatter"])
def test_a_proofs_products_keep_the_digits_that_near_rows_share(product):
    random = np.random.RandomState(0)
    X = random.randn(200, 3) + 1e7 * (np.arange(200) % 2)[:, None]
    pairs, weights = np.c_[:198, 2:200], random.rand(198)
    differences = X[:-2] - X[2:]
    expected = differences.T * weights @ differences
    found = getattr(backend_for(DEVICE).geometry(X, pairs), product)(weights)
    np.testing.assert_allclose(found, expected if found.ndim == 2 else np.diag(expected), atol=1e-5)


def test_steps_that_crawl_hand_over_to_the_host():
    X, y = clusters(600, 10, spread=1)
    solution = TripletSVM(device=DEVICE, scale="global").fit(np.exp(2 * X), y).solution_
    assert solution.solvers == ("lbfgs", "interior_point")
    assert solution.converged and solution.n_iter < 1000


def test_the_search_by_cosine_is_the_native_one():
    Q, D = search(500)
    D[7], D[9], Q[3] = 0, D[8], 0
    found, expected = (backend_for(each).nearest_by_cosine(Q, D, 5) for each in (DEVICE, None))
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("tails", ["standard_normal", "standard_cauchy"])
def test_float16_settles_plain_rows_and_is_given_up_on_heavy_tails(tails, monkeypatch):
    random = np.random.RandomState(0)
    X, y = getattr(random, tails)((4000, 64)), random.randint(30, size=4000)
    monkeypatch.setattr(searches, "_SLOW_IN_FLOAT16", ())
    screened, largest = [], searches._largest
    monkeypatch.setattr(searches, "block_entries", lambda device: 400_000)
    monkeypatch.setattr(
        searches,
        "_largest",
        lambda values, count: (
            screened.extend([values.element_size()] * len(values)) or largest(values, count)
        ),
    )
    found = backend_for(DEVICE).class_neighbors(X, y, 2, 3)
    for ours, theirs in zip(found, backend_for().class_neighbors(X, y, 2, 3), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    narrow = screened.count(2)
    assert (
        narrow > 0.99 * len(screened)
        if tails == "standard_normal"
        else narrow < 0.1 * len(screened)
    )


@pytest.mark.parametrize("settings", [{}, {"n_components": 2, "normalize": True}], ids=str)
@pytest.mark.parametrize("name", EVERY_METHOD)
def test_every_method_learns_from_a_tensor_what_it_does_from_an_array(name, settings, torch):
    X, y = small_wine()
    X[3, 1], y = 1e6, X[:, 0] if name == "mlkr" else y
    # A method that learns a cosine always normalises.
    taken = settings.keys() & EVERY_METHOD[name]().get_params()
    learner = EVERY_METHOD[name](device=DEVICE, **{key: settings[key] for key in taken})
    expected = learner.fit(X, y).solution_.objective
    mapped = learner.fit(torch.tensor(X, device=DEVICE), torch.tensor(y, device=DEVICE)).transform(
        torch.tensor(X, device=DEVICE)
    )
    np.testing.assert_allclose(learner.solution_.objective, expected, rtol=learner.tol)
    np.testing.assert_allclose(mapped.cpu().numpy(), learner.transform(X), atol=1e-8)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int32"])
@pytest.mark.parametrize("settings", [{}, {"structure": "diagonal"}, {"clean": True}], ids=str)
def test_a_tensor_is_left_as_it_was_and_gives_a_tensor(settings, dtype, torch):
    X, y = clusters(200)
    tensor = torch.tensor(4 * X, device=DEVICE).to(getattr(torch, dtype))
    values, before = tensor.double().cpu().numpy(), tensor.clone()
    learner = LMNN(device=DEVICE, **settings)
    expected = learner.fit(values, y).solution_.objective
    mapped = learner.fit(tensor, y).transform(tensor)
    assert torch.equal(tensor, before)
    assert learner.solution_.objective == pytest.approx(expected, rel=1e-3)
    assert mapped.dtype == (torch.float64 if dtype == "int32" else torch.float32)
    np.testing.assert_allclose(mapped.cpu().numpy(), learner.transform(values), atol=1e-4)


def test_rows_of_several_tasks_give_a_tensor(torch):
    (X, y), tasks = clusters(200), np.arange(200) % 2
    learner = MultiTaskMetric(device=DEVICE).fit(torch.tensor(X, device=DEVICE), y, tasks)
    mapped = learner.transform(torch.tensor(X, device=DEVICE), tasks)
    np.testing.assert_allclose(mapped.cpu().numpy(), learner.transform(X, tasks), atol=1e-8)


@pytest.mark.parametrize("side", ["both", "query"])
def test_an_adapter_takes_and_gives_tensors(side, torch):
    Q, D = search(400)
    expected = SearchAdapter(side=side).fit(Q, D)
    adapter = SearchAdapter(side=side, device=DEVICE).fit(
        torch.tensor(Q, device=DEVICE), torch.tensor(D, device=DEVICE)
    )
    for name, rows in (("transform_queries", Q), ("transform_documents", D)):
        mapped = getattr(adapter, name)(torch.tensor(rows, device=DEVICE))
        np.testing.assert_allclose(mapped.cpu().numpy(), getattr(expected, name)(rows), atol=0.02)


def test_a_bad_tensor_is_refused_with_the_place(torch):
    X, y = blobs()
    learner, tensor = TripletSVM(device=DEVICE).fit(X, y), torch.tensor(X, device=DEVICE)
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
    assert tensors.block_entries(DEVICE) < len(X) ** 2 / 10
    found = TripletSVM(device=DEVICE).fit(X, y).solution_.objective
    assert found == pytest.approx(expected, rel=1e-3)
    for free, stage in ((1e5, "Solving over"), (1e4, "Searching 500 rows")):
        monkeypatch.setattr(tensors, "free_bytes", lambda device, free=free: free)
        with pytest.raises(TooLargeError, match=f"{stage}.* GB on {DEVICE}.*device=None"):
            TripletSVM(device=DEVICE).fit(X, y)


def test_a_device_that_runs_out_all_the_same_raises_the_same_error(torch, monkeypatch):
    def run_out(*arguments, **named):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(torch.Tensor, "topk", run_out)
    with pytest.raises(TooLargeError, match="ran out of memory"):
        TripletSVM(device=DEVICE).fit(*blobs())


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="cannot use `device='abacus'`"):
        TripletSVM(device="abacus").fit(*blobs())


@pytest.mark.parametrize("mode", ["inference_mode", "autocast"])
def test_the_callers_mode_changes_nothing(torch, mode):
    (X, y), learner = clusters(3000, 200), TripletSVM(device=DEVICE, n_jobs=2, tol=0.1)
    expected = learner.fit(torch.tensor(X, device=DEVICE, dtype=torch.float32), y).components_
    with (
        torch.inference_mode()
        if mode == "inference_mode"
        else torch.autocast(torch.device(DEVICE).type)
    ):
        rows = torch.tensor(X, device=DEVICE, dtype=torch.float32)
        mapped = learner.fit(rows, y).transform(rows)
    np.testing.assert_array_equal(learner.components_, expected)
    np.testing.assert_allclose(mapped.cpu().numpy(), X @ expected.T, atol=1e-4)


def test_a_tensors_own_device_is_as_good_as_its_name(torch, crossings):
    (X, y), shapes = clusters(20_000, 40), []
    rows = torch.tensor(X, device=DEVICE)
    learner = TripletSVM(device=rows.device).fit(rows[:300], y[:300])
    with crossings(shapes):
        mapped = learner.transform(rows)
    assert isinstance(mapped, torch.Tensor)
    assert [shape for shape in shapes if np.prod(shape) > 100] == [(40, 40)]
    np.testing.assert_allclose(
        learner.set_output(transform="pandas").transform(rows), mapped.cpu().numpy()
    )


def test_an_adapters_steps_map_only_the_listed_rows(monkeypatch):
    (Q, D), sizes, units = search(4000), [], cosine._DeviceCosines._units
    monkeypatch.setattr(
        cosine._DeviceCosines,
        "_units",
        lambda self, L: sizes.append(len(self._X)) or units(self, L),
    )
    here, there = (
        SearchAdapter(device=each).fit(Q[:30], D, np.c_[:30, :30]) for each in (None, DEVICE)
    )
    assert 0 < max(sizes) <= 30 * 33
    assert there.solution_.objective == pytest.approx(here.solution_.objective, rel=0.01)


def test_the_memory_of_a_gpu_is_asked_for_by_its_number(torch, monkeypatch):
    answers = {"memory_reserved": {3: 5}, "memory_allocated": {3: 2}, "mem_get_info": {3: (10, 99)}}
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer.__getitem__)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: 3)
    assert tensors.free_bytes("cuda") == tensors.free_bytes("cuda:3") == 13


def test_a_diagonal_is_its_own_symmetric_part_without_a_deprecated_transpose(torch):
    torch.set_warn_always(True)
    try:
        with warnings.catch_warnings(action="error"):
            assert symmetric_part(torch.arange(3.0, device=DEVICE)).tolist() == [0, 1, 2]
    finally:
        torch.set_warn_always(False)
