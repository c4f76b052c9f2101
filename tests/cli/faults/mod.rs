//! A machine that fails: each fault gives a clear error or is got past, and nothing is lost.
