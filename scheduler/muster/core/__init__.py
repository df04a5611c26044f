"""The synchronous core: changes, replies and the time go in, API calls come out."""
