"""Calls a skill's entry with captured inputs.

It is copied into the sandbox and runs under the skill's own interpreter, so it needs only the standard
library, and its modules import each other relatively.
"""
