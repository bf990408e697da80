"""The commands, with those that work alike in one module."""
