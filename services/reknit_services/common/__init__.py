"""Code that two or more workers use, and no agent does. Hooks load this file, so it imports nothing."""
