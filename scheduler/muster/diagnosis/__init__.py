"""What `muster explain` and `muster doctor` find out, with the caller's own credentials."""
