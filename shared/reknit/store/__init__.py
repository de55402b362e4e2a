"""Records in JetStream: tables that change by compare-and-set, their outboxes, and copies in memory."""
