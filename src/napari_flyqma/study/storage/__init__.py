"""What a study keeps on disk, and how."""
