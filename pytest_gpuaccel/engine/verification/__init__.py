"""What `--gpu-verify` needs for any estimator. Each family has its own rules on top."""
