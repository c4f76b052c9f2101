//! Asserts what must hold of this crate's parsers and filters, whatever the input. The fuzz targets call these
//! functions, and use the first three to divide and vary their input.

use std::path::Path;

use crate::claim::{Target, TargetKind};
use crate::glob::{self, Glob};
use crate::lines::LineSplitter;
use crate::network::{Host, Rule};
use crate::redact::Redactor;
use crate::terminal::{self, TerminalSanitizer, is_unsafe};
use crate::{SessionName, decode, is_safe_relative_path, units};

/// Splits a fuzz input at zero bytes into `N` texts. Missing ones are empty.
pub fn split_fields<const N: usize>(input: &[u8]) -> [String; N] {
    let mut parts = input.splitn(N, |byte| *byte == 0);
    std::array::from_fn(|_| String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned())
}

/// Splits a fuzz input into chunks of 1 to 8 bytes, as a pipe might deliver it.
pub fn split_into_chunks(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = 1 + (usize::from(*input.first()?) + input.len()) % 8;
        input.split_off(..len.min(input.len()))
    })
}

/// Returns a text in each of the encodings in which Windows programs would save it.
pub fn windows_encodings(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), text.into()]
}

/// Checks that a text decodes the same however it was saved.
pub fn check_text_decoding(input: &[u8]) {
    let Some(text) = decode::text(input) else { return };
    assert!(!text.contains(['\r', '\0']));
    for bytes in windows_encodings(&text) {
        assert_eq!(decode::text(&bytes).as_ref(), Some(&text));
    }
}

/// Checks that output is made safe for a terminal and split into the same lines, however it arrives.
pub fn check_program_output(input: &[u8]) {
    let scrub = |new: fn() -> TerminalSanitizer| {
        let whole = new().push(input);
        let mut scrubber = new();
        assert_eq!(
            split_into_chunks(input).map(|chunk| scrubber.push(chunk)).collect::<String>(),
            whole
        );
        whole
    };
    assert!(
        scrub(TerminalSanitizer::default)
            .chars()
            .all(|character| "\n\t".contains(character) || !is_unsafe(character))
    );
    let for_a_shell = scrub(TerminalSanitizer::interactive);
    for sequence in for_a_shell.split('\x1b').skip(1) {
        let is_whole =
            sequence.starts_with(|character: char| character.is_ascii() && !character.is_control());
        assert!(is_whole && !sequence.starts_with([']', 'P', 'X', '^', '_', 'k']));
    }
    assert!(!terminal::escape_line(&String::from_utf8_lossy(input)).contains(is_unsafe));

    let mut lines = LineSplitter::new(16);
    let mut expected: Vec<_> = input.split(|byte| *byte == b'\n').collect();
    expected.pop();
    expected.retain(|line| (1..=16).contains(&line.len()));
    assert_eq!(
        split_into_chunks(input).flat_map(|chunk| lines.push(chunk)).collect::<Vec<_>>(),
        expected
    );
}

/// Checks that no secret survives redaction, whether the text is whole or streamed.
pub fn check_redaction(input: &[u8]) {
    // The first overlaps itself, and each of the others overlaps the first.
    let all = ["abababab", "abab-key-1", "sk-ababababa"];
    let [text] = split_fields(input);
    let redact_both_ways = |secrets: &[&str]| {
        let redactor = Redactor::new(secrets.iter().map(|secret| ("", *secret)));
        let mut stream = redactor.stream();
        let mut clean: Vec<_> =
            split_into_chunks(text.as_bytes()).flat_map(|chunk| stream.push(chunk)).collect();
        clean.extend(stream.finish());
        [String::from_utf8(clean).expect("a character was broken"), redactor.redact(&text)]
    };
    let [in_pieces, whole] = redact_both_ways(&all[..1]);
    assert_eq!(in_pieces, whole);
    assert!(
        redact_both_ways(&all).iter().all(|clean| all.iter().all(|secret| !clean.contains(secret)))
    );
}

/// Checks that what is shown of a size, a duration, an amount, a name or a host can be typed again.
pub fn check_value_round_trips(input: &[u8]) {
    let [text] = split_fields(input);
    let is_near = |one: f64, other: f64| (0.9..1.1).contains(&(one / other));
    if let Some(bytes) = units::parse_size(&text).ok().filter(|bytes| *bytes < 1 << 50) {
        assert!(is_near(
            units::parse_size(&units::format_size(bytes)).unwrap() as f64,
            bytes as f64
        ));
    }
    if let Some(time) = units::parse_duration(&text).ok().filter(|time| time.as_secs() > 0) {
        let again = units::parse_duration(&units::format_duration(time)).unwrap();
        assert!(is_near(again.as_secs_f64(), time.as_secs_f64()));
    }
    if let Ok(amount) = units::parse_dollars(&text) {
        assert!(
            (units::parse_dollars(&units::format_dollars(amount)).unwrap() - amount).abs() < 0.01
        );
    }
    for name in [SessionName::from_text(&text), SessionName::from_folder(&text)] {
        assert_eq!(SessionName::parse(name.as_str()).unwrap(), name);
        assert!(!name.as_str().contains(|character: char| is_unsafe(character) || " /'\"$`\\".contains(character)));
    }
    if let Some(host) = Host::parse(&text) {
        assert_eq!(Host::parse(&host.to_string()), Some(host));
    }
    for (destination, _) in Rule::parse_list(&text).iter().flatten().filter_map(Rule::destination) {
        assert!(Rule::parse_list(&destination.to_string()).is_ok());
    }
}

/// Checks that overlapping and covering agree with each other. The input is two globs and a path.
pub fn check_globs(input: &[u8]) {
    let [one, other, path] = split_fields(input);
    let is_tidy = |text: &str| text.split('/').all(|name| !["", ".", ".."].contains(&name));
    let is_claimable = |text: &String| Glob::parse(text).is_ok_and(|parsed| parsed.size() < 500);
    if !is_tidy(&path) || !is_safe_relative_path(Path::new(&path)) {
        return;
    }
    let file = Target::file(Path::new(&path), None);
    let pattern = |path| Target { path, symbol: None, form: TargetKind::Glob };
    assert!(pattern(glob::escape(&path)).covers(&file));
    if !is_claimable(&one) || !is_claimable(&other) {
        return;
    }
    let [one, other] = [one, other].map(pattern);
    assert_eq!(one.overlaps(&other), other.overlaps(&one));
    assert!(one.overlaps(&other) || !one.covers(&file) || !other.covers(&file));
    // Claims are looked up by their anchor, so it must hold every file that they cover.
    assert!(!one.covers(&file) || Path::new(&path).starts_with(one.anchor()));
}
