import pytest
from models.digits import train_reader, writing_styles
from sklearn.datasets import load_digits
from sklearn.metrics import homogeneity_score
from sklearn.model_selection import train_test_split

pytestmark = pytest.mark.require_gpu

images, digits = load_digits(return_X_y=True)
train_images, new_images, train_digits, new_digits = train_test_split(
    images, digits, random_state=0
)


@pytest.fixture(scope="module")
def reader():
    """Its fits count for each test that uses it, and once in the total."""
    return train_reader(train_images, train_digits)


def test_reads_unseen_digits(reader):
    assert reader.score(new_images, new_digits) > 0.93


def test_reads_faint_digits(reader):
    assert reader.score(new_images * 0.7, new_digits) > 0.9


def test_a_style_holds_mostly_one_digit():
    assert homogeneity_score(digits, writing_styles(images, styles=20)) > 0.75
