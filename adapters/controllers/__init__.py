"""A folder for each way of turning source objects into records."""
