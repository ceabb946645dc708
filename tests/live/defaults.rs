//! What a trace shows and counts without being asked.
