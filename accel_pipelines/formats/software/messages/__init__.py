"""A program's string in any file: its placeholders, its plurals and ICU's syntax."""
