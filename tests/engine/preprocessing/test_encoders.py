from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from parity import Pair, outcome, records
from scipy import sparse
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, OrdinalEncoder

from pytest_gpuaccel import profile

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "id": 2**60 + RNG.integers(4, size=50),  # which float64 cannot tell apart
        "size": RNG.choice([0.5, 1.5, np.nan, 7], 50, p=[0.5, 0.3, 0.15, 0.05]).astype("f4"),
        "flag": RNG.random(50) < 0.5,
        "grade": pd.Categorical(RNG.geometric(0.4, 50)),
    }
)
UNSEEN = FRAME.assign(id=FRAME["id"] + 1, size=FRAME["size"] * 3)


@pytest.mark.parametrize(
    "model",
    [
        OneHotEncoder(handle_unknown="ignore"),
        OneHotEncoder(handle_unknown="ignore", drop="if_binary", dtype=np.int8),
        OneHotEncoder(handle_unknown="warn", min_frequency=6, drop="first", sparse_output=False),
        OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=3),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        OrdinalEncoder(
            handle_unknown="use_encoded_value",
            unknown_value=99,
            encoded_missing_value=-2,
            min_frequency=0.1,
            dtype=np.int16,
        ),
    ],
    ids=str,
)
def test_mixed_columns_with_gaps_and_unknown_values_go_there_and_back(model, backend):
    pair = Pair(model, backend, 0)
    pair.call("inverse_transform", pair.call("fit_transform", FRAME))
    pair.call("inverse_transform", pair.call("transform", UNSEEN))


def test_given_categories_count_only_their_own_values(backend):
    model = OneHotEncoder(categories=[[1, 2, 3, 50]], handle_unknown="ignore", min_frequency=8)
    Pair(model, backend, 0).call("fit_transform", FRAME[["grade"]].to_numpy(int))


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_the_first_largest_score_of_each_feature_is_decoded(form, backend):
    pair = Pair(OneHotEncoder(handle_unknown="ignore"), backend, 0)
    scores = RNG.integers(-2, 2, pair.call("fit_transform", FRAME[["grade", "flag"]]).shape)
    pair.call("inverse_transform", form(scores))


def with_one_category():
    encoder = OneHotEncoder().fit([[1], [2], [3]])
    encoder.categories_[0] = encoder.categories_[0][:1]
    return encoder


@pytest.mark.parametrize(
    ("model", "method", "given"),
    [
        (OneHotEncoder().fit(FRAME), "transform", UNSEEN),
        (OrdinalEncoder().fit(FRAME), "transform", UNSEEN),
        (OrdinalEncoder().fit([[1], [2]]), "inverse_transform", [[2]]),
        (OneHotEncoder().fit([[1], [2]]), "inverse_transform", [[0, 0]]),
        (OneHotEncoder().set_output(transform="pandas"), "fit_transform", FRAME),
        (with_one_category(), "inverse_transform", [[0, 1]]),
        (LabelEncoder().fit([3, 5]), "transform", [3, 4]),
        (LabelEncoder().fit([3, 5]), "inverse_transform", [-1]),
        (LabelEncoder().fit([]), "transform", [1]),
        (LabelEncoder(), "fit", np.eye(2)),
        (LabelEncoder(), "transform", [1]),
    ],
)
def test_what_sklearn_refuses_gets_its_exception(model, method, given, backend):
    expected, _ = outcome(lambda: getattr(model, method)(given))
    with profile(mode="gpu", backend=backend):
        actual, _ = outcome(lambda: getattr(model, method)(given))
    assert isinstance(expected, Exception)
    assert (type(actual), str(actual)) == (type(expected), str(expected))


@pytest.mark.parametrize("labels", [*(FRAME[name] for name in FRAME), [[7], [-7]], []], ids=str)
def test_labels_of_any_numeric_kind_are_numbered_as_in_sklearn(labels, backend):
    pair = Pair(LabelEncoder(), backend, 0)
    pair.call("inverse_transform", pair.call("fit_transform", labels))
    pair.call("transform", labels)


@pytest.mark.parametrize(
    ("given", "code"),
    [
        ([[Decimal(1)], [None]], "host-only"),
        (FRAME.assign(flag=pd.Period("2020")), "host-only"),
        (FRAME.assign(flag=pd.Timestamp(0)), "unsupported-input"),
    ],
    ids=["objects", "periods", "dates"],
)
def test_what_is_neither_numbers_nor_text_stays_on_the_cpu(given, code, predicted):
    OrdinalEncoder().fit(given).transform(given)
    assert {key.split()[1] for key in records(predicted)} == {f"cpu:{code}"}


@pytest.mark.parametrize("model", [OneHotEncoder(), OrdinalEncoder()], ids=str)
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_more_columns_take_no_more_transfers(model, form, backend, device, monkeypatch):
    transfers = []
    for name in ("upload", "download"):
        own = getattr(device, name)
        monkeypatch.setattr(device, name, lambda a, own=own: (transfers.append(1), own(a))[1])
    counts = []
    for columns in (2, 40):
        transfers.clear()
        Pair(model, backend, 0).call("fit_transform", form(RNG.integers(4, size=(20, columns))))
        counts.append(len(transfers))
    assert counts[0] == counts[1] > 0


def test_an_array_is_encoded_by_a_frames_categories_each_in_its_own_dtype(backend):
    pair = Pair(OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1), backend, 0)
    pair.call("fit", FRAME.set_axis(range(4), axis=1))
    pair.call("transform", FRAME.fillna({"size": 7}).astype(np.int64).to_numpy())


@pytest.mark.parametrize("dtype", [np.uint8, np.uint64])
def test_unsigned_codes_are_decoded(dtype, backend):
    if dtype == np.uint64 and np.__version__.startswith("1."):
        pytest.skip("scikit-learn cannot index by them with this NumPy")
    pair = Pair(LabelEncoder(), backend, 0)
    pair.call("inverse_transform", pair.call("fit_transform", [7, -1, 7, 3]).astype(dtype))


@pytest.mark.gpu
def test_a_frame_large_enough_for_staging_is_encoded_as_in_sklearn():
    frame = FRAME.sample(600_000, replace=True, random_state=0).assign(again=lambda f: f["size"])
    pair = Pair(OrdinalEncoder(), "cupy", 0)
    pair.call("fit_transform", frame)
    pair.call("transform", frame[::2])
