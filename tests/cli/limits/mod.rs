//! Each input's limit, tried under a cap on memory.
