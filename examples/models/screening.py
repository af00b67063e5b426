"""Screening tumours, where a missed case costs more than a false alarm."""

from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def tune_screen(measurements, malignant) -> GridSearchCV:
    screen = make_pipeline(StandardScaler(), LogisticRegression())
    grid = {"logisticregression__class_weight": ["balanced", {False: 1, True: 5}]}
    return GridSearchCV(screen, grid, scoring="recall", cv=3).fit(measurements, malignant)
