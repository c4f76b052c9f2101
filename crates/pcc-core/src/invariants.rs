//! What must hold of the shared readers, whatever the input, and how the fuzz targets divide theirs.

use std::path::Path;

use crate::claim::{Form, Target};
use crate::glob::{self, Glob};
use crate::lines::Lines;
use crate::network::{Host, Rule};
use crate::redact::Redactor;
use crate::terminal::{self, Scrubber, is_unsafe};
use crate::{SessionName, decode, is_safe_relative_path, units};

/// With a zero byte between each and the next.
pub fn fields<const N: usize>(input: &[u8]) -> [String; N] {
    let mut parts = input.splitn(N, |byte| *byte == 0);
    [(); N].map(|()| String::from_utf8_lossy(parts.next().unwrap_or_default()).into_owned())
}

/// As a pipe might deliver it, in pieces of 1 to 8 bytes.
pub fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let len = 1 + (usize::from(*input.first()?) + input.len()) % 8;
        input.split_off(..len.min(input.len()))
    })
}

/// As Windows programs would save a text.
pub fn saved_otherwise(text: &str) -> [Vec<u8>; 3] {
    let text = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let utf16 = |order: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(order).collect();
    [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), text.into()]
}

pub fn text(input: &[u8]) {
    let Some(text) = decode::text(input) else { return };
    assert!(!text.contains(['\r', '\0']));
    for bytes in saved_otherwise(&text) {
        assert_eq!(decode::text(&bytes).as_ref(), Some(&text));
    }
}

pub fn program_output(input: &[u8]) {
    let scrub = |new: fn() -> Scrubber| {
        let whole = new().push(input);
        let mut scrubber = new();
        assert_eq!(pieces(input).map(|it| scrubber.push(it)).collect::<String>(), whole);
        whole
    };
    assert!(scrub(Scrubber::default).chars().all(|it| "\n\t".contains(it) || !is_unsafe(it)));
    let for_a_shell = scrub(Scrubber::interactive);
    for sequence in for_a_shell.split('\x1b').skip(1) {
        let is_whole = sequence.starts_with(|it: char| it.is_ascii() && !it.is_control());
        assert!(is_whole && !sequence.starts_with([']', 'P', 'X', '^', '_', 'k']));
    }
    assert!(!terminal::line(&String::from_utf8_lossy(input)).contains(is_unsafe));

    let mut lines = Lines::new(16);
    let mut wanted: Vec<_> = input.split(|byte| *byte == b'\n').collect();
    wanted.pop();
    wanted.retain(|line| (1..=16).contains(&line.len()));
    assert_eq!(pieces(input).flat_map(|it| lines.push(it)).collect::<Vec<_>>(), wanted);
}

pub fn secrets(input: &[u8]) {
    // The first overlaps itself, and each of the others overlaps the first.
    let all = ["abababab", "abab-key-1", "sk-ababababa"];
    let [text] = fields(input);
    let sift = |secrets: &[&str]| {
        let redactor = Redactor::new(secrets.iter().map(|it| ("", *it)));
        let mut sieve = redactor.stream();
        let mut clean: Vec<_> = pieces(text.as_bytes()).flat_map(|it| sieve.push(it)).collect();
        clean.extend(sieve.finish());
        [String::from_utf8(clean).expect("a character was broken"), redactor.text(&text)]
    };
    let [in_pieces, whole] = sift(&all[..1]);
    assert_eq!(in_pieces, whole);
    assert!(sift(&all).iter().all(|clean| all.iter().all(|it| !clean.contains(it))));
}

/// What is shown of a value can be typed again.
pub fn values(input: &[u8]) {
    let [text] = fields(input);
    let is_near = |one: f64, other: f64| (0.9..1.1).contains(&(one / other));
    if let Some(bytes) = units::parse_size(&text).ok().filter(|bytes| *bytes < 1 << 50) {
        assert!(is_near(units::parse_size(&units::size(bytes)).unwrap() as f64, bytes as f64));
    }
    if let Some(time) = units::parse_duration(&text).ok().filter(|time| time.as_secs() > 0) {
        let again = units::parse_duration(&units::duration(time)).unwrap();
        assert!(is_near(again.as_secs_f64(), time.as_secs_f64()));
    }
    if let Ok(amount) = units::parse_dollars(&text) {
        assert!((units::parse_dollars(&units::dollars(amount)).unwrap() - amount).abs() < 0.01);
    }
    for name in [SessionName::from_text(&text), SessionName::from_folder(&text)] {
        assert_eq!(SessionName::parse(name.as_str()).unwrap(), name);
        assert!(!name.as_str().contains(|it: char| is_unsafe(it) || " /'\"$`\\".contains(it)));
    }
    if let Some(host) = Host::parse(&text) {
        assert_eq!(Host::parse(&host.to_string()), Some(host));
    }
    for (to, _) in Rule::parse_list(&text).iter().flatten().filter_map(Rule::destination) {
        assert!(Rule::parse_list(&to.to_string()).is_ok());
    }
}

/// The input is two globs and a path.
pub fn globs(input: &[u8]) {
    let [one, other, path] = fields(input);
    let is_tidy = |text: &str| text.split('/').all(|name| !["", ".", ".."].contains(&name));
    let is_claimable = |text: &String| Glob::parse(text).is_ok_and(|it| it.size() < 500);
    if !is_tidy(&path) || !is_safe_relative_path(Path::new(&path)) {
        return;
    }
    let file = Target::file(Path::new(&path), None);
    let pattern = |path| Target { path, symbol: None, form: Form::Glob };
    assert!(pattern(glob::escape(&path)).covers(&file));
    if !is_claimable(&one) || !is_claimable(&other) {
        return;
    }
    let [one, other] = [one, other].map(pattern);
    assert_eq!(one.overlaps(&other), other.overlaps(&one));
    assert!(one.overlaps(&other) || !one.covers(&file) || !other.covers(&file));
    // Claims are looked up by it.
    assert!(!one.covers(&file) || Path::new(&path).starts_with(one.anchor()));
}
