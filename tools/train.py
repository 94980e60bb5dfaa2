#!/usr/bin/env python
"""The same program as `legnet train`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
