"""The units that wait: their order, and what wakes them."""
