"""Entry point of `python -m pyfijimorph`."""

from pyfijimorph.cli import main

if __name__ == "__main__":
    main()
