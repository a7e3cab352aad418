"""What the functions share: their gateway, their two kinds of handler, and Powertools."""
