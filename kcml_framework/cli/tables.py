"""The table reader, under the name that programs for release 0.1.0 import it by."""

from kcml_framework.tables import *  # noqa: F403
