"""Detecting corrections, approvals and rejections in what a person says."""
