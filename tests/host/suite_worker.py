"""`suite_worker.py SUITE SHARD SHARDS LIBC10 OUTCOMES` runs a share of somebody else's tests, and
writes each one's outcome as JSON. It does the same with and without the tracker.
"""

import ctypes
import hashlib
import json
import signal
import sys
import unittest
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Outcomes = dict[str, str]


def run_numpy(share: slice) -> Outcomes:
    import pytest

    outcomes: Outcomes = {}

    class Plugin:
        def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
            items[:] = sorted(items, key=lambda item: item.nodeid)[share]

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.when == "call" or not report.passed:
                is_expected = hasattr(report, "wasxfail")
                outcomes[report.nodeid] = "expected to fail" if is_expected else report.outcome

    # As numpy.test() chooses them, less those that need a compiler or mypy.
    left_out = ["f2py", "distutils", "typing", "test_cython.py", "test_limited_api.py"]
    options = ["-q", "--tb=short", "-m", "not slow", "--pyargs", "numpy"]
    options += ["-p", "no:cacheprovider", "-p", "no:benchmark"]
    options += [f"--ignore-glob=/*/numpy*/{name}" for name in left_out]
    status = pytest.main(options, plugins=[Plugin()])
    if status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest ended with {status!r}")
    return outcomes


def cases_in(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from cases_in(test) if isinstance(test, unittest.TestSuite) else [test]


def run_cpython(module: str, share: slice) -> Outcomes:
    __import__("test.support").support.use_resources = []  # No network, as in `python -m test`.
    cases = list(cases_in(unittest.defaultTestLoader.loadTestsFromName(f"test.{module}")))[share]
    outcomes = {case.id(): "passed" for case in cases}
    result = unittest.TextTestRunner().run(unittest.TestSuite(cases))
    outcomes |= {case.id(): "skipped" for case, _ in result.skipped}
    outcomes |= {case.id(): "expected to fail" for case, _ in result.expectedFailures}
    return outcomes | {case.id(): "failed" for case, _ in result.failures + result.errors}


def run_operators(share: slice) -> Outcomes:
    """Each of PyTorch's float32 samples, and its gradients. An outcome has a digest of the bits."""
    import torch
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.utils._pytree import tree_leaves

    device = "cuda" if torch.cuda.is_available() else "cpu"
    warnings.simplefilter("ignore")

    def results_of(operator: Any, sample: Any) -> Iterator[Any]:
        outputs = tree_leaves(operator(sample.input, *sample.args, **sample.kwargs))
        yield from outputs
        inputs = tree_leaves([sample.input, sample.args, sample.kwargs])
        ends, starts = (
            [x for x in xs if getattr(x, "requires_grad", 0)] for xs in (outputs, inputs)
        )
        if ends and starts:
            seeds = [torch.ones_like(end) for end in ends]
            yield from torch.autograd.grad(ends, starts, seeds, allow_unused=True)

    def bits_of(value: object) -> bytes:
        if not isinstance(value, torch.Tensor):
            return repr(value).encode()
        dense = value.detach().to_dense().resolve_conj().resolve_neg().cpu()
        packed = dense.clone(memory_format=torch.contiguous_format)
        return ctypes.string_at(packed.data_ptr(), packed.nbytes)

    outcomes: Outcomes = {}
    for operator in op_db[share]:
        if torch.float32 not in operator.supported_dtypes(device):
            continue
        has_grad = torch.float32 in operator.supported_backward_dtypes(device)
        torch.use_deterministic_algorithms(False)
        samples = list(operator.sample_inputs(device, torch.float32, requires_grad=has_grad))
        torch.use_deterministic_algorithms(True)  # It also fills the memory that empty() gives.
        for index, sample in enumerate(samples):
            torch.manual_seed(index)
            try:
                bits = b"".join(map(bits_of, results_of(operator, sample)))
                outcome = "computed"
            except Exception as error:
                bits, outcome = str(error).encode(), "raised"
            digest = hashlib.sha256(bits).hexdigest()[:16]
            outcomes[f"{operator.full_name}[{index}]"] = f"{outcome}: {digest}"
    return outcomes


def main(suite: str, shard: str, shards: str, libc10: str, path: str) -> None:
    # With a tensor's memory live, the tracker takes requests, and each snapshot searches the heaps.
    ctypes.CDLL(libc10)._ZN3c109alloc_cpuEm(ctypes.c_size_t(4096))
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job ignores it.
    share = slice(int(shard), None, int(shards))
    if suite == "numpy":
        outcomes = run_numpy(share)
    elif suite == "operators":
        outcomes = run_operators(share)
    else:
        outcomes = run_cpython(suite, share)
    Path(path).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    main(*sys.argv[1:])
