"""How each kind of value is read: ids, times, amounts, flags and labels."""
