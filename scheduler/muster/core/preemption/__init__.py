"""Choosing running pods to stop, and stopping them."""
