# From the repository's root: conda env create -f environment.yml
name: pyfijimorph
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - openjdk=21
  - pip
  - pip:
      - .
