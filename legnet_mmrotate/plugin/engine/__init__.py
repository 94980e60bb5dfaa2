"""The runner, and its loops, hooks and optimisers."""
