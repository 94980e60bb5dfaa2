#!/usr/bin/env python
"""The same program as `legnet evaluate`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
