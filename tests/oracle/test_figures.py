"""The sensitivities of the paper's experiments lie between the worst case and the published figure."""

import pytest

from benchmarks import sensitivity
from benchmarks.sensitivity import FIGURES, MODELS
from tests.support.postgres import create_database

# Elsewhere the bound must be the worst case itself.
MAY_BE_LOOSE = {
    *((query, model) for query in ("U1", "U2") for model in ("unbounded", "bounded")),
    ("U3", "bounded"),
    ("U3", "flexible"),
    ("T13", "flexible"),
}


@pytest.fixture(scope="module")
def results():
    return sensitivity.measure(create_database().url)


@pytest.mark.parametrize("figure", FIGURES, ids=lambda figure: f"{figure.query}-{figure.protection}")
def test_a_sensitivity_lies_between_the_worst_case_and_the_published_one(results, figure):
    cells = zip(MODELS[figure.schema], figure.worst, results[figure], figure.published, strict=True)
    for model, worst, ours, published in cells:
        assert worst <= ours <= (published if (figure.query, model) in MAY_BE_LOOSE else worst), model


def test_the_published_figures_are_at_least_four_times_ours(results):
    assert sensitivity.improvement(results) >= 4


def test_a_one_size_policy_is_shown_to_protect_both_too_little_and_too_much(results):
    findings = list(sensitivity.findings(results))
    assert "  T13, customers: unbounded gives 1, but one entity can change the answer by 83" in findings
    assert "  T16, suppliers: unbounded gives 80, where 0 is enough" in findings
