"""Forecasting how diabetes progresses over a year."""

from sklearn.linear_model import Ridge


def train_forecast(patients, progression) -> Ridge:
    return Ridge(alpha=0.1).fit(patients, progression)


def train_risk_score(patients, progression) -> Ridge:
    """A score on a form, on which no answer may subtract points."""
    return Ridge(alpha=0.1, positive=True).fit(patients, progression)
