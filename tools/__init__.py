"""Programs that keep the manual true."""
