"""From users' files and data frames to the `transactions` table."""
