import pytest
from models.screening import tune_screen
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split


@pytest.mark.require_gpu(metric="fits")
def test_finds_nearly_every_malignant_tumour():
    measurements, benign = load_breast_cancer(return_X_y=True)
    train, new, train_malignant, new_malignant = train_test_split(
        measurements, 1 - benign, random_state=0
    )
    assert tune_screen(train, train_malignant).score(new, new_malignant) > 0.9
