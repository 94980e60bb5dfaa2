"""Loading a config, and resolving it against the data."""

from importlib import import_module

import_module("legnet_mmrotate.plugin")  # whose types configs name
