"""Claims on future room and quota."""
