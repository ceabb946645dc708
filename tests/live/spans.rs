//! No time is invented when begins and ends do not match up.
