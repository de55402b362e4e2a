"""Classifies, fingerprints and counts calls. It alone reads them raw."""
