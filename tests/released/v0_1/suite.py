"""Tests for the pytest plugin to judge. Each that calls leak() leaves 4 MiB."""

import pytest
import torch

cache = []


def leak():
    cache.append(torch.ones(1 << 20))


@pytest.fixture(scope="module")
def dataset():
    return torch.ones(1 << 22)


def test_clean(dataset):
    torch.ones(1 << 20)


def test_unmarked():
    leak()


def test_unmarked_and_large():
    for _ in range(3):
        leak()


@pytest.mark.vramtrace
def test_marked():
    leak()


@pytest.mark.vramtrace("2MiB")
def test_over_its_limit():
    leak()


@pytest.mark.vramtrace(limit="5MiB")
def test_within_its_limit():
    leak()


@pytest.mark.vramtrace(None)
def test_left_out():
    leak()


@pytest.mark.vramtrace("2MiB")
class TestMarkedClass:
    def test_in_a_class(self):
        leak()
