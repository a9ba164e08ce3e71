"""What any translation model offers, and what is asked of it."""
