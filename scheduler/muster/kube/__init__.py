"""The live shell: credentials, API client, watches, the lease, and the pump that drives the core."""
