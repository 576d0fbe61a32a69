"""What user code names and the front end recognises."""
