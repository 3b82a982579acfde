site_name: pyfijimorph
site_description: Breast-cancer microscopy from images to a validated classifier. Research software only.
use_directory_urls: false # so that the site opens from disk
exclude_docs: "*.py"
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            force_inspection: true # the jobs' signatures and docstrings are built at import
            members: false # only those that the page lists are public
            inherited_members: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            docstring_section_style: list
            docstring_options: { warnings: false, returns_multiple_items: false, returns_named_value: false }
            extensions: [docs/bound_methods.py]
markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight: { noclasses: true }
  - pymdownx.superfences
nav:
  - Start here:
      - index.md
      - install.md
      - glossary.md
  - Worked examples:
      - first-study.md
      - reproducing.md
      - ihc.md
      - fluorescence.md
      - first-macro.md
      - weka.md
      - own-steps.md
  - Your images and patients:
      - inputs.md
      - formats.md
      - classes.md
      - slides.md
  - Finding and measuring:
      - recipes.md
      - imagej.md
      - macros.md
      - nuclei.md
      - cells.md
      - segmentation.md
  - Comparing and classifying:
      - comparing.md
      - kinds.md
      - validation.md
      - trust.md
      - tissue.md
      - other-papers.md
      - report.md
  - Reference:
      - reference/commands.md
      - reference/steps.md
      - api.md
      - reference/python.md
      - features.md
      - outputs.md
  - About:
      - results.md
      - speed.md
      - architecture.md
