"""What a page says about itself: title, byline, date of publication."""
