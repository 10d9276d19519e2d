"""What the files given to a run hold, checked before anything is written."""
