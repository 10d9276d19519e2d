"""Each change that a user can make, as facts with their values before and after."""
