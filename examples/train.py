"""A plain script. Try `gpuaccel run --line-profile examples/train.py`."""

from models.digits import train_reader
from models.progression import train_risk_score
from sklearn.datasets import load_diabetes, load_digits

images, digits = load_digits(return_X_y=True)
reader = train_reader(images[:1500], digits[:1500])
print(f"Digits read: {reader.score(images[1500:], digits[1500:]):.0%}")

risk = train_risk_score(*load_diabetes(return_X_y=True))
print(f"Answers that add to the risk: {(risk.coef_ > 0).sum()}")
