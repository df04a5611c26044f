"""The usage account, and what is decided by it: fair share by past usage, and budgets."""
