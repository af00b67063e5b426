import numpy as np
import pandas as pd
import pytest
from churn import tune_churn_model
from sklearn.model_selection import train_test_split


@pytest.fixture
def subscribers():
    """Made up: complaints and a flexible plan drive people away, and the years keep them."""
    rng, rows = np.random.default_rng(0), 800
    table = pd.DataFrame(
        {
            "months": rng.integers(1, 72, rows),
            "monthly_bill": np.where(rng.random(rows) < 0.1, np.nan, rng.gamma(4, 15, rows)),
            "complaints": rng.poisson(1, rows),
            "region": rng.choice([10, 20, 30, 40], rows),
            "plan": rng.choice(["flexible", "yearly"], rows),
        }
    )
    urge = table["complaints"] + 2 * (table["plan"] == "flexible") - table["months"] / 15
    return table.assign(left=urge + rng.logistic(size=rows) > 0)


@pytest.mark.require_gpu
def test_ranks_those_who_leave_above_those_who_stay(subscribers):
    left = subscribers.pop("left")
    train, new, train_left, new_left = train_test_split(subscribers, left, random_state=0)
    assert tune_churn_model(train, train_left).score(new, new_left) > 0.8
