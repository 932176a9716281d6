"""From a thousand units on, a closed form stands in for the bootstrap where the two agree."""

import numpy as np
import pytest
from scipy.special import stdtrit
from scipy.stats import binom

from benchmarks.closed_form import datasets, estimates, gaps, p_values
from niki_ablate.stats import significance
from niki_ablate.stats.bootstrap import Resamples
from niki_ablate.stats.intervals import Units, cost_ratio_and_method, mean_intervals
from niki_ablate.stats.mixed import Mixed
from niki_ablate.stats.student import critical_t
from niki_ablate.system import schemas

DATA = {name: (units, pass_fail) for name, units, pass_fail in datasets(1_000)}


@pytest.mark.parametrize("name", ["pass/fail: high, rate 0.8, loss 0.05", "clusters of 1 to 20 cases"])
def test_every_limit_agrees_with_the_bootstrap(name):
    assert max(gaps(*DATA[name])) < 0.025


def test_the_p_value_agrees_with_the_draws():
    ours, drawn = p_values(DATA["normal score"][0])
    assert ours != drawn
    assert drawn - 0.001 < ours < drawn + 0.003  # the continuity correction errs toward caution


@pytest.mark.parametrize(
    ("name", "method"), [("one value dominates", "bootstrap"), ("ten cases differ", "mixed")]
)
def test_data_that_a_few_units_carry_are_resampled(name, method):
    units, pass_fail = DATA[name]
    assert mean_intervals(units, pass_fail=pass_fail).method == method
    assert cost_ratio_and_method(units, 0.95)[1] == method


def test_ten_differing_cases_get_the_limits_of_their_exact_law():
    """Losses and gains are binomial counts, with one pseudo-unit each."""
    found = mean_intervals(DATA["ten cases differ"][0], pass_fail=True).difference
    chances = sum(
        binom.pmf(gains, 1_002, 1 / 1_002) * binom.pmf(np.arange(-5, 40) + gains, 1_002 - gains, 11 / 1_001)
        for gains in range(8)
    )
    for limit, tail in ((found.high, 0.025), (found.low, 0.975)):
        lost = round(-1_002 * limit) + 5
        assert chances[:lost].sum() - 0.005 < tail < chances[: lost + 1].sum() + 0.005


@pytest.mark.parametrize("level", [0.5, 0.95, 0.975, 0.9999])
def test_the_critical_t_is_scipy_s(level):
    for freedom in (*range(1, 70), 999, 1_000, 99_999):
        assert critical_t(freedom, level) == pytest.approx(stdtrit(freedom, (1 + level) / 2), rel=1e-10)


@pytest.mark.parametrize("sizes", [None, 1 + np.arange(2_500) % 3.0])
def test_resampling_only_the_outliers_agrees_with_resampling_all(sizes):
    dice = np.random.default_rng(0)
    slow = np.where(np.arange(2_500) < 15, 40 * dice.random(2_500), 0)
    units = Units(dice.binomial(3, 0.8, 2_500) / 3 + slow, dice.binomial(3, 0.6, 2_500) / 3, sizes)
    for one, other in zip(estimates(Mixed, units, False), estimates(Resamples, units, False), strict=True):
        assert (one.low, one.high) == pytest.approx(
            (other.low, other.high), abs=0.04 * (other.high - other.low)
        )


def test_arms_that_never_differ_keep_an_interval_of_some_width():
    found = mean_intervals(Units(np.ones(1_000), np.ones(1_000)), pass_fail=True)
    assert found.method == "mixed"
    assert found.difference.low < 0 < found.difference.high


@pytest.mark.parametrize("factor", [1e-90, 1, 1e90])
def test_swapping_the_arms_mirrors_the_result_in_any_unit(factor):
    units = DATA["normal score"][0]
    one, other = mean_intervals(units), mean_intervals(Units(units.b * factor, units.a * factor))
    assert one.method == other.method == "closed form"
    assert other.difference.low / factor == pytest.approx(-one.difference.high)
    assert other.retention.low == pytest.approx(1 / one.retention.high)


def test_each_row_says_which_was_used(ws):
    dice = np.random.default_rng(0)
    for arm in "ab":
        rows = (
            f"c{n},{'easy' if n else 'hard'},{dice.random() < 0.7},{1 + dice.random()}\n"
            for n in range(1_000)
        )
        ws.write(f"{arm}.csv", "case_id,difficulty,caught,cost_usd\n" + "".join(rows))
    result = ws.json("compare", "a.csv", "b.csv", "--single-pass")
    schemas.validate(result, "comparison", "the result")
    rows = [result["overall"], result["metrics"]["cost_usd"], *result["strata"].values()]
    assert [(row["n_cases"], row["interval_method"], row["cost_ratio_method"]) for row in rows] == [
        (1_000, "closed form", "closed form"),
        (1_000, "closed form", "closed form"),
        (999, "bootstrap", "bootstrap"),
        (1, "bootstrap", None),
    ]


def test_one_tiny_difference_does_not_make_a_verdict_of_equal_steps():
    differences = np.array([1.0] * 531 + [-1.0] * 469)
    exact = significance.sign_flip_p(differences)
    assert exact > 0.05 and significance.score_p(np.append(differences, 1e-6)) == pytest.approx(
        exact, abs=5e-4
    )
