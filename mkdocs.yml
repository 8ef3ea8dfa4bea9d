site_name: mscgl
site_dir: build/site
strict: true
theme: readthedocs
validation:
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_"]
            inherited_members: true
            show_if_no_docstring: false
            show_root_heading: true
            show_source: false
nav:
  - index.md
  - Guides:
      - guide/learning.md
      - guide/importing.md
      - guide/targets.md
      - guide/python.md
      - guide/growing.md
      - guide/evolving.md
      - guide/reviewing.md
      - guide/serving.md
      - guide/comparing.md
      - guide/cluster.md
      - guide/multitask.md
      - guide/extending.md
  - Concepts:
      - concepts/method.md
      - concepts/members.md
      - concepts/summaries.md
      - concepts/multitask-model.md
      - concepts/kernels.md
      - concepts/architecture.md
  - Reference:
      - reference/data.md
      - reference/tables.md
      - reference/encoders.md
      - reference/report.md
      - reference/recovery.md
      - reference/api.md
  - benchmarks.md
