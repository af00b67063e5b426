import pytest
from models.progression import train_forecast, train_risk_score
from sklearn.datasets import load_diabetes

patients, progression = load_diabetes(return_X_y=True)


@pytest.mark.require_gpu(min_pct=80)
def test_forecast_explains_half_the_variance():
    forecast = train_forecast(patients[:350], progression[:350])
    assert forecast.score(patients[350:], progression[350:]) > 0.5


def test_risk_score_never_falls_as_an_answer_rises():
    """This one falls back to the CPU. Mark it `require_gpu` to see the gate fail."""
    risk = train_risk_score(patients, progression)
    assert (risk.predict(patients + 0.01) >= risk.predict(patients)).all()
