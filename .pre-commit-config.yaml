# These run the tools of the active environment, which `pip install -e ".[lint]"` provides, so that a
# commit is checked by the versions that CI uses.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: ruff check --fix --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: ruff-format
        name: ruff format
        entry: ruff format --force-exclude
        language: system
        types_or: [python, jupyter]
      - id: clang-format
        name: clang-format
        entry: clang-format -i
        language: system
        files: \.cuh?$
      - id: mypy
        name: mypy
        entry: mypy
        language: system
        files: ^pytest_gpuaccel/.*\.py$
        pass_filenames: false
