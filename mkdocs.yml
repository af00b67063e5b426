site_name: pytest-gpuaccel
site_description: A pytest plugin that enforces GPU coverage for scikit-learn code
site_dir: build/site
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
exclude_docs: scripts/
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - toc:
      permalink: true
nav:
  - Start: index.md
  - Guides:
      - Gate a suite: adoption.md
      - Fix a fallback: fallbacks.md
      - Profile: profiling.md
      - Run in production: production.md
  - Reference:
      - Options and markers: options.md
      - What counts: counting.md
      - Threads and processes: workers.md
      - Reports: reports.md
      - The gpuaccel command: commands.md
      - Python API: python.md
      - Backends: backends.md
      - Hooks: hooks.md
  - The GPU engine:
      - Supported estimators: support.md
      - Notes by family: estimators.md
      - Faithfulness: faithfulness.md
      - Size thresholds: thresholds.md
      - Pipelines and searches: jobs.md
      - Data larger than memory: memory.md
      - Other cards: cards.md
      - Benchmarks: benchmarks.md
  - Architecture: design.md
