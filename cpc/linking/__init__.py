"""Which merchant ids are one shop, and which shops share a brand or a payment facilitator."""
