"""Which subscribers will leave, from a table with gaps, codes and text."""

from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, RobustScaler


def tune_churn_model(subscribers, left) -> GridSearchCV:
    amounts = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), RobustScaler())
    columns = ColumnTransformer(
        [
            ("amounts", amounts, ["months", "monthly_bill", "complaints"]),
            ("codes", OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["region"]),
            ("names", OrdinalEncoder(), ["plan"]),
        ]
    )
    boosted = HistGradientBoostingClassifier(max_iter=10, learning_rate=0.3, random_state=0)
    model = Pipeline([("columns", columns), ("boosted", boosted)])
    grid = {"boosted__max_leaf_nodes": [3, 6]}
    return GridSearchCV(model, grid, scoring="roc_auc", cv=2).fit(subscribers, left)
