"""The command line, from a checkout. Installed, the same program is `run-bench`."""

from bench.cli import main

if __name__ == "__main__":
    main()
