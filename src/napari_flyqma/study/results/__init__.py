"""From measured cells to a study's tables, and what a reader should know of them."""
