"""Keeps tokens and cost by agent, role and order."""
