"""How `--gpu-verify` judges trees. Start at `judge.py`."""
