"""Reading tables as people save them, and writing results back."""

from kcml_framework.tables.constraints import read_pairs, read_triplets
from kcml_framework.tables.dataset import Dataset
from kcml_framework.tables.encoding import Encoding
from kcml_framework.tables.errors import TableError
from kcml_framework.tables.matching import read_for_model
from kcml_framework.tables.options import ReadOptions
from kcml_framework.tables.training import read_training
from kcml_framework.tables.writing import write_table

__all__ = [
    "Dataset", "Encoding", "ReadOptions", "TableError", "read_for_model", "read_pairs",
    "read_training", "read_triplets", "write_table",
]  # fmt: skip
