"""What a query names, in Romanian or English: words, dates, money, countries and places."""
