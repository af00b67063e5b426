"""How `--gpu-verify` judges results that can rightly differ from scikit-learn's."""
