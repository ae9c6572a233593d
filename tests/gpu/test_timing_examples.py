"""Each example of --timing gets its limit. They need the card to themselves."""

import importlib.util

import pytest

from support.paths import EXAMPLES
from support.timing import LIMITS, costliest, example, time_scripts, times_of
from support.tracking import line_of

pytestmark = [pytest.mark.gpu, pytest.mark.alone]


@pytest.fixture(scope="module")
def report():
    if importlib.util.find_spec("torchvision") is None:
        pytest.skip("torchvision is not installed")
    source = "".join(example(name, "first", "plain") for name in LIMITS)
    return time_scripts({"examples": source})["examples"].report


@pytest.mark.parametrize(("name", "limit"), LIMITS.items())
def test_the_limit_is_right(report, name, limit):
    time = times_of(report)[f"{name}, plain"]
    assert (time["limit"], time["confidence"]) == (limit, "likely"), time


@pytest.mark.parametrize(
    ("name", "text"), [("item", "loss.item()"), ("empty_cache", "torch.cuda.empty_cache()")]
)
def test_the_line_to_change_is_among_those_named(report, name, text):
    time = times_of(report)[f"{name}, plain"]
    assert costliest(time)[0] == f"{name}.py"
    line = line_of(EXAMPLES / f"timing/{name}.py", text)
    assert line in [named["line"] for named in time["lines"]], time
