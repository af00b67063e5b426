"""Reading handwritten digits, and finding the ways in which people write them."""

from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MinMaxScaler


def train_reader(images, digits) -> Pipeline:
    reader = make_pipeline(MinMaxScaler(), PCA(0.95), LogisticRegression(max_iter=500))
    return reader.fit(images, digits)


def writing_styles(images, styles: int):
    return KMeans(styles, n_init=4, random_state=0).fit_predict(images)
