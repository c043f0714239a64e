"""Convex learning from positive and unlabeled rows: arrays in, a fitted classifier out."""
