"""One image or table, up to its measured cells."""
