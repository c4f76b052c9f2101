//! Splits, compares and scans bytes, without knowing anything of merges or grammars.

mod diff;
mod encoding;
pub mod scan;
mod tokenize;

pub use diff::{Hunk, diff_hunks, is_subsequence, ranges_overlap, unchanged_pairs};
pub use encoding::{BYTE_ORDER_MARK, is_binary, to_crlf, to_lf, without_byte_order_mark};
pub use tokenize::{
    WordBag, contains_bytes, count_newlines, first_line, has_words, hash_of,
    hash_without_whitespace, indent_before, is_blank, is_word_byte, offset_in, split_lines, tokens,
    words,
};
