//! What programs and stored files of earlier releases rely on.
