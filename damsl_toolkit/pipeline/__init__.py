"""The one pipeline that every command calls: encoders, then a head."""
