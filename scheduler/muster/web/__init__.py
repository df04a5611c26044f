"""What muster serves over HTTP."""
