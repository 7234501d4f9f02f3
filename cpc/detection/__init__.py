"""Methods that rank merchants. They see the `transactions` table and nothing else."""
