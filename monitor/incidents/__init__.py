"""What people see and do about alerts: events, actions on the record, and a period's review."""
