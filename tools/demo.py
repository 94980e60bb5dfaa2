#!/usr/bin/env python
"""The same program as `legnet demo`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
