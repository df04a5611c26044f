"""Code for the kinds whose pods a description alone cannot tell: the entry points `muster.job_kinds`."""
