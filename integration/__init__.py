"""Tests of the built binary, through plain pyarrow.flight and its command line."""
