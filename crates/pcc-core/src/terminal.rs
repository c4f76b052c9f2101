//! Makes untrusted text safe to print: nothing in it can move the cursor, set the clipboard or hide words.

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;
const BACKSPACE: u8 = 0x08;
/// The most bytes that an escape sequence which never ends may hide.
const MAX_SEQUENCE: usize = 4096;

/// The sequences that restore plain text and the cursor, and turn off reports of pastes, focus, the mouse and modified
/// keys.
pub const RESET: &str = "\x1b[0m\x1b[?25h\x1b[?2004l\x1b[?1004l\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?2031l\x1b[<u\x1b[>4m";

/// Whether a character is a control character, or one that reorders the text around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{2028}' | '\u{2029}')
}

/// Returns a text as one line, with unsafe characters written as escapes. This is for names, where every character
/// counts.
pub fn escape_line(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            out.extend(character.escape_default());
        } else {
            out.push(character);
        }
    }
    out
}

/// Returns a text of any number of lines with its escape sequences removed. This is for prose and program output.
pub fn sanitize_text(text: &str) -> String {
    TerminalSanitizer::default().push(text.as_bytes())
}

/// Returns the first line that has text, cut to `max_chars` characters. An ellipsis shows that more was left out.
pub fn excerpt(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    let first: String = text.lines().next().unwrap_or("").chars().take(max_chars).collect();
    if first.len() < text.len() { format!("{}…", first.trim_end()) } else { first }
}

/// Where a stream is, in relation to escape sequences.
#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    /// After `ESC`.
    Escape,
    /// After `ESC [`: colours and cursor movement.
    Control,
    /// After `ESC ]` and the like: titles, clipboard, device programming.
    Command,
}

/// Removes escape sequences from a stream that arrives in chunks, which may split a character or a sequence.
#[derive(Default)]
pub struct TerminalSanitizer {
    /// Whether colours and cursor movement are kept.
    interactive: bool,
    state: State,
    /// The bytes of the escape sequence that has not ended yet.
    sequence: Vec<u8>,
    /// The first bytes of a character that the last chunk split.
    partial_character: Vec<u8>,
    /// Whether the last byte was a carriage return, which has been turned into a line end.
    after_return: bool,
}

impl TerminalSanitizer {
    /// Creates a sanitizer for a shell. It keeps colours and cursor movement, and still removes commands to the terminal.
    pub fn interactive() -> Self {
        Self { interactive: true, ..Self::default() }
    }

    /// Takes the next chunk, and returns the text that is safe to print.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let is_plain =
            |byte: &u8| (b' '..=b'~').contains(byte) | (*byte == b'\n') | (*byte == b'\t');
        let is_between_sequences =
            self.state == State::Text && self.partial_character.is_empty() && !self.after_return;
        // A fold rather than `all`, so that it compiles to vector instructions.
        if is_between_sequences && bytes.iter().fold(true, |plain, byte| plain & is_plain(byte)) {
            return String::from_utf8_lossy(bytes).into_owned();
        }

        let mut kept = std::mem::take(&mut self.partial_character);
        for byte in bytes {
            self.push_byte(*byte, &mut kept);
        }
        self.decode(&kept)
    }

    /// Decodes UTF-8 and drops unsafe characters outside ASCII. An unfinished last character is kept for the next chunk.
    fn decode(&mut self, kept: &[u8]) -> String {
        let mut out = String::with_capacity(kept.len());
        let mut chunks = kept.utf8_chunks().peekable();
        while let Some(chunk) = chunks.next() {
            out.extend(
                chunk
                    .valid()
                    .chars()
                    .filter(|character| character.is_ascii() || !is_unsafe(*character)),
            );
            let rest = chunk.invalid();
            let is_unfinished =
                || str::from_utf8(rest).is_err_and(|error| error.error_len().is_none());
            if chunks.peek().is_none() && is_unfinished() {
                self.partial_character = rest.to_vec();
            } else if !rest.is_empty() {
                out.push(char::REPLACEMENT_CHARACTER);
            }
        }
        out
    }

    /// Advances the state by one byte, and adds to `kept` whatever is to be printed.
    fn push_byte(&mut self, byte: u8, kept: &mut Vec<u8>) {
        if byte == ESCAPE {
            self.state = State::Escape;
            self.sequence = vec![ESCAPE];
            return;
        }
        if byte == b'\n' || self.sequence.len() > MAX_SEQUENCE {
            self.state = State::Text;
            self.sequence.clear();
        }
        if self.state == State::Text {
            return self.push_text_byte(byte, kept);
        }

        self.sequence.push(byte);
        self.state = match (self.state, byte) {
            (State::Command, BELL) => State::Text,
            (State::Command, _) => State::Command,
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_' | b'k') => State::Command,
            (State::Escape, b'[') => State::Control,
            // Parameters and intermediate bytes continue a sequence.
            (State::Escape, 0x20..=0x2f) | (State::Control, 0x20..=0x3f) => self.state,
            // These end a command, move or report on the window, or print.
            (State::Escape, b'\\') | (State::Control, b't' | b'i') => State::Text,
            // A final byte ends any other sequence.
            (_, 0x30..=0x7e) if self.interactive => {
                kept.append(&mut self.sequence);
                State::Text
            }
            _ => State::Text,
        };
    }

    fn push_text_byte(&mut self, byte: u8, kept: &mut Vec<u8>) {
        let after_return = std::mem::take(&mut self.after_return);
        match byte {
            b'\r' | BELL | BACKSPACE if self.interactive => kept.push(byte),
            // A bare return would let later text overwrite earlier text.
            b'\r' => {
                kept.push(b'\n');
                self.after_return = true;
            }
            b'\n' if after_return => {}
            b'\n' | b'\t' | b' '..=b'~' | 0x80.. => kept.push(byte),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_go_and_words_stay() {
        let hostile = "\x1b[31mred\x1b[0m \x1b]52;c;aGk=\x07a\x1bP+q\x1b\\b\u{9b}\u{202e}\x08\r\nc\rd\x1b]0;open\ne";
        assert_eq!(sanitize_text(hostile), "red ab\nc\nd\ne");
        assert_eq!(escape_line("a\nb\x1b[2J"), "a\\nb\\u{1b}[2J");
    }

    #[test]
    fn a_shell_keeps_colour_but_not_the_clipboard() {
        let shown =
            TerminalSanitizer::interactive().push(b"\x1b[1mx\x1b]52;c;aGk=\x1b\\\x1b[21t\r\n");
        assert_eq!(shown, "\x1b[1mx\r\n");
        let move_mode_and_question = "\x1b[2A\x1b[?25l\x1b[c";
        let title_and_printer = "\x1b]0;a\x07\x1b[5i";
        let both = [title_and_printer, move_mode_and_question].concat();
        assert_eq!(TerminalSanitizer::interactive().push(both.as_bytes()), move_mode_and_question);
    }

    proptest::proptest! {
        #[test]
        fn any_bytes_are_safe_however_they_are_split(bytes: Vec<u8>, cut: usize) {
            let (first, second) = bytes.split_at(cut % (bytes.len() + 1));
            let mut scrubber = TerminalSanitizer::default();
            let pieces = scrubber.push(first) + &scrubber.push(second);
            assert_eq!(pieces, TerminalSanitizer::default().push(&bytes));
            assert!(pieces.chars().all(|character| "\n\t".contains(character) || !is_unsafe(character)));
        }
    }
}
