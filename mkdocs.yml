site_name: matchdown
site_description: Shrink label maps without losing objects
# Links name their files, so the built site also opens from a folder.
use_directory_urls: false
exclude_docs: theme/*.py

nav:
  - Start: index.md
  - Guides:
      - vision.md
      - medical.md
      - microscopy.md
      - connectomics.md
      - geospatial.md
      - recipes.md
  - Manual:
      - target.md
      - choosing.md
      - repair.md
      - resampling.md
      - migrating.md
      - command-line.md
      - files.md
      - large-volumes.md
      - metrics.md
      - reports.md
      - training.md
  - Reference:
      - reference/matchdown.md
      - reference/adapters.md
      - reference/baselines.md
      - reference/cli.md
      - reference/errors.md
      - reference/io.md
      - reference/metrics.md
      - reference/plot.md
      - reference/targets.md
  - About:
      - performance.md
      - paper.md
      - architecture.md
      - changelog.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # The theme's own come from another host.
  palette:
    primary: blue grey
  features: [content.code.copy, navigation.footer, navigation.sections]
extra_css: [theme/style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

hooks: [docs/theme/changelog.py, docs/theme/cli_reference.py]

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            extensions: [docs/theme/docstrings.py]
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warn_missing_types: false
            filters: ["!^_"]
            inherited_members: true
            group_by_category: false
            members_order: [__all__, source]
            line_length: 80
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_toc_entry: false
            show_source: false
            show_symbol_type_heading: true
