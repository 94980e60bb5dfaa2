#!/usr/bin/env python
"""The same program as `legnet predict`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
