#!/usr/bin/env python
"""The same program as `legnet prepare`."""

import sys

from legnet_mmrotate.cli import main

if __name__ == "__main__":
    sys.exit(main(["prepare", *sys.argv[1:]]))
