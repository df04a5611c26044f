"""Typed values and their decoding."""
