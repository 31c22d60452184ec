//! Keeping stored accounts the same on every instance, through Redis.
