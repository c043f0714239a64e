"""The detector on files: `replay`, `evaluate` and its report."""
