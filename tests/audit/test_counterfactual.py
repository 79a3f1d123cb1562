import numpy as np
import pandas as pd
import pytest

from monitor import InputError, counterfactual

ASKED = {"group": "sex", "reference": "m", "favorable": "yes"}


@pytest.fixture
def people():
    sexes = pd.Categorical(["f", "f", "f", "x", "m", None])
    return pd.DataFrame(
        {"sex": sexes, "income": [10, 30, 50, 30, 30, 30]}, index=[5, 5, 3, 2, 1, 0]
    )


def decide(rows):
    assert rows.sex.dtype == "category"
    return np.where(rows.income + 20 * (rows.sex == "m") + 40 * (rows.sex == "x") > 45, "yes", "no")


def test_it_counts_and_names_whose_decision_changes(people):
    before = people.copy()
    result = counterfactual(decide, people, **ASKED)
    found = {
        g["group"]: (g["n"], g["would_gain"], g["would_lose"]) for g in result.to_dict()["groups"]
    }
    assert found == {"f": (3, 1, 0), "x": (1, 0, 0), "unknown": (1, 1, 0)}
    assert result.changed.index.tolist() == [5, 0]
    pd.testing.assert_frame_equal(people, before)
    as_women = counterfactual(decide, people, **ASKED | {"reference": "F"})
    assert as_women.to_frame().set_index("group").would_lose.to_dict() == {
        "m": 1,
        "x": 1,
        "unknown": 0,
    }


def test_a_proxy_changes_nobody_and_the_result_says_so(people):
    result = counterfactual(
        lambda rows: rows.income / 100, people, group="sex", reference="m", threshold=0.4
    )
    assert result.changed.empty
    assert "cannot see proxies" in repr(result)
    assert "cannot see proxies" in result._repr_html_()


def test_a_random_model_is_noticed():
    rng, frame = np.random.default_rng(0), {"sex": [0, 1] * 50}
    result = counterfactual(
        lambda _: rng.random(100) < 0.5, frame, group="sex", reference=1, favorable=1
    )
    assert "The model is random" in repr(result)


@pytest.mark.parametrize(
    ("predict", "change", "message"),
    [
        (decide, {"reference": "male"}, "its values are 'f'"),
        (decide, {"group": "race"}, "the columns are 'sex', 'income'"),
        (decide, {"favorable": "approve"}, "the values seen are"),
        (lambda rows: np.ones((len(rows), 2)), {}, "one decision for each"),
        (lambda rows: [None, *["yes"] * 5], {}, "gave None for row 0"),
    ],
)
def test_a_mistake_is_named(people, predict, change, message):
    with pytest.raises(InputError, match=message):
        counterfactual(predict, people, **ASKED | change)
