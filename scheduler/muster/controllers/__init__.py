"""Lifecycles of muster's own objects, loaded as plugins."""
