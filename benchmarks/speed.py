"""Time each case beside its peer or its limit, in one run, with its peak memory.

    python benchmarks/speed.py DATA [--cases NAME ...] [--peers PYTHON]

The `two-workers` cases need the cluster extra. The peer cases need metric-learn and mlpack in an
environment of their own:

    python -m venv .venv-peers
    .venv-peers/bin/pip install metric-learn==0.7.0 scikit-learn==1.5.2 mlpack==4.8.0
"""

import argparse
import functools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

import cases_cluster
import cases_hard
import cases_peers
import cases_reading
import cases_scale
import cases_structures
from data import first_split
from measuring import in_process, peak_gb
from reporting import arguments, print_machine, print_table, remembered

#: Each case's function, and the data set that it is given: a name, or a function of the folder.
CASES = {
    name: case
    for module in (
        cases_scale,
        cases_hard,
        cases_structures,
        cases_reading,
        cases_cluster,
        cases_peers,
    )
    for name, case in module.CASES.items()
}


def run_case(name: str, options: argparse.Namespace) -> list[list[str]]:
    """Prepare the data here, so that the case's process holds only what a user's would."""
    with tempfile.TemporaryDirectory() as folder:
        if dataset := CASES[name][1]:
            split = (
                dataset(options.data) if callable(dataset) else first_split(options.data, dataset)
            )
            np.savez(Path(folder, "split.npz"), *split)
        return in_process(
            [sys.executable, __file__, folder, "--inside", name, "--peers", options.peers]
        )


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--peers", type=Path, default=Path(".venv-peers/bin/python"))
    parser.add_argument("--inside", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        function, dataset = CASES[options.inside]
        inputs = list(np.load(options.data / "split.npz").values()) if dataset else []
        if options.inside in cases_peers.NEED_PEERS:
            inputs.append(options.peers)
        measured = function(*inputs)
        print(json.dumps([*measured, f"{peak_gb():.2f}"]))
        return
    if set(options.cases) & cases_peers.NEED_PEERS and not options.peers.exists():
        parser.error(f"{options.peers} is missing. See --help, or choose other --cases.")
    print_machine()
    rows = (
        [
            name,
            *remembered(
                options.out / "speed" / f"{name}.json", functools.partial(run_case, name, options)
            ),
        ]
        for name in options.cases
    )
    print_table("Speed", ["Case", "KCML", "Peer or limit", "Ratio", "Notes", "Peak GB"], rows)


if __name__ == "__main__":
    main()
