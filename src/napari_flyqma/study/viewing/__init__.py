"""What a viewer needs of a study that is no matter of Qt."""
