"""muster. Only `muster.framework` and `muster.testing` are public; the rest may change in any release."""
