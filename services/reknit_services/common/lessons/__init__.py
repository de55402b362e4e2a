"""Lesson logic that several workers share."""
