"""`POST /v1/traces`: the OpenTelemetry intake."""
