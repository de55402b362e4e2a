"""Finds lessons in corrections and in finished work, and applies or proposes them by confidence."""
