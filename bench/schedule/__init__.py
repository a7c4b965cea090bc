"""What work costs, and how a budget is shared out."""
