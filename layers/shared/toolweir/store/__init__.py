"""One narrow storage interface, on SQLite and on DynamoDB."""
