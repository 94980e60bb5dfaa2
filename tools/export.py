#!/usr/bin/env python
"""The same program as `legnet export`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
