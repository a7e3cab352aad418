"""The optional cross-encoder: in this process, or in a Lambda function of its own."""
