site_name: optuna-whale
strict: true
theme: readthedocs
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
nav:
  - index.md
  - from-tpe.md
  - samplers.md
  - pruning.md
  - lstm.md
  - elman.md
  - input-files.md
  - running.md
  - reports.md
  - algorithms.md
  - Benchmarks:
      - Method: benchmarks/index.md
      - benchmarks/samplers.md
      - benchmarks/compute.md
      - benchmarks/lstm.md
      - benchmarks/elman.md
      - benchmarks/running.md
  - api.md
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
