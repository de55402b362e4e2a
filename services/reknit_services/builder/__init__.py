"""Drives a coder in a staged copy, and keeps only what passes the gates."""
