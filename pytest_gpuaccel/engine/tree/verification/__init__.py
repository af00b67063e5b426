"""How `--gpu-verify` judges trees and forests. Start at `judge.py`."""
