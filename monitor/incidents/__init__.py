"""What people see and do about alerts: incidents, actions on the record, and a period's review."""
