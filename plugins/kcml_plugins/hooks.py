"""Registers everything built in, through the same hooks that an outside package uses."""

from typing import Any

from kcml_framework.extend import hookimpl
from kcml_plugins import losses, methods, miners, reducers, regularizers, solvers, spaces


@hookimpl
def kcml_regularizers() -> dict[str, type]:
    return {
        "none": regularizers.NoRegularizer,
        "frobenius": regularizers.Frobenius,
        "trace": regularizers.Trace,
        "pull": regularizers.Pull,
        "logdet": regularizers.LogDet,
        "l1": regularizers.L1,
        "l21": regularizers.L21,
        "laplacian": regularizers.Laplacian,
        "von_neumann": regularizers.VonNeumann,
        "capped_trace": regularizers.CappedTrace,
        "trace_ball": regularizers.TraceBall,
        "eigenvalue_box": regularizers.EigenvalueBox,
    }


@hookimpl
def kcml_losses() -> dict[str, type]:
    return {
        "hinge": losses.Hinge,
        "squared_hinge": losses.SquaredHinge,
        "huber_hinge": losses.HuberHinge,
        "logistic": losses.Logistic,
        "exponential": losses.Exponential,
        "logdet_slack": losses.LogDetSlack,
        "linear": losses.Linear,
        "ramp": losses.Ramp,
        "root_hinge": losses.RootHinge,
        "log_spread": losses.LogSpread,
        "softmax": losses.Softmax,
        "neighbor_error": losses.NeighborError,
        "regression_error": losses.RegressionError,
        "multi_similarity": losses.MultiSimilarity,
    }


@hookimpl
def kcml_reducers() -> dict[str, type]:
    return {
        "sum": reducers.Sum,
        "mean": reducers.Mean,
        "max": reducers.Max,
        "top_share": reducers.TopShare,
        "log_sum_exp": reducers.LogSumExp,
    }


@hookimpl
def kcml_miners() -> dict[str, type]:
    return {
        "nearest_doublets": miners.NearestDoublets,
        "nearest_triplets": miners.NearestTriplets,
        "random_doublets": miners.RandomDoublets,
        "random_quadruplets": miners.RandomQuadruplets,
        "mixed_triplets": miners.MixedTriplets,
        "impostors": miners.Impostors,
        "class_lists": miners.ClassLists,
        "broad_lists": miners.BroadLists,
        "neighbor_lists": miners.NeighborLists,
        "match_lists": miners.MatchLists,
        "approximate_doublets": miners.ApproximateDoublets,
        "approximate_triplets": miners.ApproximateTriplets,
    }


@hookimpl
def kcml_spaces() -> dict[str, type]:
    return {"cosine": spaces.Cosine}


@hookimpl
def kcml_solvers() -> dict[str, type]:
    return {
        "dual_cd": solvers.DualCD,
        "factored": solvers.Factored,
        "lbfgs": solvers.LBFGS,
        "interior_point": solvers.InteriorPoint,
        "cvxpy": solvers.Cvxpy,
        "libsvm": solvers.LibSVM,
    }


@hookimpl
def kcml_methods() -> dict[str, type]:
    return {
        "doublet_svm": methods.DoubletSVM,
        "triplet_svm": methods.TripletSVM,
        "lmnn": methods.LMNN,
        "itml": methods.ITML,
        "ldml": methods.LDML,
        "klr": methods.KLR,
        "seaml": methods.SEAML,
        "pcml": methods.PCML,
        "frobmetric": methods.FrobMetric,
        "prior_svm": methods.PriorSVM,
        "mmc": methods.MMC,
        "sdml": methods.SDML,
        "lsml": methods.LSML,
        "scml": methods.SCML,
        "boostmetric": methods.BoostMetric,
        "covariance": methods.Covariance,
        "lfda": methods.LFDA,
        "rca": methods.RCA,
        "kissme": methods.KISSME,
        "gmml": methods.GMML,
        "kernel_classifier": methods.KernelClassifierMetric,
        "nca": methods.NCA,
        "mcml": methods.MCML,
        "mlkr": methods.MLKR,
        "rfm": methods.RFM,
        "ard": methods.ARD,
        "supcon": methods.SupCon,
        "multi_similarity": methods.MultiSimilarity,
        "search_adapter": methods.SearchAdapter,
        "semi_supervised": methods.SemiSupervisedMetric,
        "multi_task": methods.MultiTaskMetric,
    }


@hookimpl
def kcml_presets() -> dict[str, list[Any]]:
    compared = ["doublet_svm", "triplet_svm", "lmnn", "itml"]
    return {
        "classes": ["triplet_svm"],
        "target": ["mlkr"],
        "search": ["search_adapter"],
        "pairs": ["prior_svm"],
        "triplets": ["prior_svm"],
        "quadruplets": ["prior_svm"],
        "published_pairs": ["doublet_svm"],
        "published_triplets": ["triplet_svm"],
        "predictor_weights": ["ard"],
        "predictor_directions": ["rfm"],
        "cautious": ["itml"],
        "compare": compared,
        "compare_target": ["mlkr", "rca"],
        "compare_constraints": ["prior_svm", "frobmetric", "rca", "kissme"],
        "demo": [*compared, "ldml", "klr", "seaml", "pcml", "frobmetric"],
        "tuning": [
            "rca",
            "kissme",
            "prior_svm",
            "triplet_svm",
            "doublet_svm",
            "frobmetric",
            "semi_supervised",
            "nca",
            "mlkr",
            "supcon",
            "multi_similarity",
            "search_adapter",
        ],
        "classes_lists": ["broad_lists"],
        "target_lists": ["neighbor_lists"],
        "reference_solver": ["cvxpy"],
        "solver_checks": _solver_checks(),
    }


def _solver_checks() -> list[tuple[str, ...]]:
    either_way = [
        ("frobenius", "hinge", "triplets"),
        ("frobenius", "hinge", "doublets"),
        ("frobenius", "squared_hinge", "bounded doublets"),
        ("frobenius", "logistic", "triplets"),
        ("frobenius", "softmax", "lists"),
        ("l21", "squared_hinge", "triplets"),
    ]
    return [
        *((*parts, psd) for psd in ("constrain", "project") for parts in either_way),
        ("trace", "hinge", "triplets", "constrain"),
        ("logdet", "logdet_slack", "bounded doublets", "constrain"),
    ]
