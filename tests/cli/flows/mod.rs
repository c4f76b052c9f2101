//! The whole flow, in each kind of repository, with each git, and as a user who is not root.
