"""The public functions. Each joins the parts below it for one command."""
