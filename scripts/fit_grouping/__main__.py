"""`python -m scripts.fit_grouping`."""

from scripts.fit_grouping.fit import main

if __name__ == "__main__":
    main()
