"""Reading OpenTelemetry spans as calls of tools and as usage of models."""
