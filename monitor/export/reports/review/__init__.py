"""A period's monitoring record, for the risk officer and the examiner."""
