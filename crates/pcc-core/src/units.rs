//! Parses and formats durations, sizes, amounts and lists, as people type and read them.

use std::time::Duration;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

/// Parses a duration such as `90s` or `1h 30m`. A bare number is minutes.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let parsed = match text.parse::<f64>() {
        Ok(minutes) => Duration::try_from_secs_f64(minutes * 60.0).ok(),
        Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
    };
    parsed.filter(|duration| !duration.is_zero() && *duration <= YEAR).ok_or_else(|| {
        "expected a time above zero and up to a year, such as 90s, 45m or 2h".to_owned()
    })
}

/// Parses a duration that must have a unit, since 30 would be meant as days and read as minutes.
pub fn parse_expiry(text: &str) -> Result<Duration, &'static str> {
    let is_bare_number = text.trim().parse::<f64>().is_ok();
    match parse_duration(text) {
        Ok(duration) if !is_bare_number => Ok(duration),
        _ => Err("expected a time with its unit, up to a year, such as 12h or 30d"),
    }
}

/// Parses a size such as `512m` into bytes. Units are powers of 1024, as in Docker.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let invalid = || "expected a size such as 512m or 4g".to_owned();
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().map_err(|_| invalid())?;
    let power = match unit {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 1,
        "m" | "mb" | "mib" => 2,
        "g" | "gb" | "gib" => 3,
        "t" | "tb" | "tib" => 4,
        _ => return Err(invalid()),
    };

    let bytes = number * 1024f64.powi(power);
    if (1.0..1e18).contains(&bytes) { Ok(bytes as u64) } else { Err(invalid()) }
}

pub fn parse_cpus(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|cpus| (0.01..=4096.0).contains(cpus))
        .ok_or("expected a number of CPUs, such as 2 or 0.5")
}

pub fn parse_pids(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|pids| *pids >= 32).ok_or("expected a number from 32 up")
}

pub fn parse_count(text: &str) -> Result<u32, &'static str> {
    text.parse()
        .ok()
        .filter(|count| (1..=1000).contains(count))
        .ok_or("expected a number from 1 to 1000")
}

pub fn parse_dollars(text: &str) -> Result<f64, &'static str> {
    let amount = text.trim().trim_start_matches('$').parse().ok();
    amount
        .filter(|amount| (0.0..=1e9).contains(amount))
        .ok_or("expected US dollars, such as 10 or 0.50")
}

/// Parses percentages such as `50,80` into fractions of one.
pub fn parse_percentages(text: &str) -> Result<Vec<f64>, &'static str> {
    let mut fractions = Vec::new();
    for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
        match word.trim_end_matches('%').parse::<f64>() {
            Ok(percent) if (1.0..=100.0).contains(&percent) => fractions.push(percent / 100.0),
            _ => return Err("expected percentages, such as 50,80"),
        }
    }
    Ok(fractions)
}

/// Formats how long before `now` a time was, in one unit, such as `3h`.
pub fn format_age(then: jiff::Timestamp, now: jiff::Timestamp) -> String {
    in_one_unit(now.duration_since(then).as_secs())
}

/// Formats how long after `now` a time is, in one unit. It rounds up a little, so that a whole hour that began a
/// moment ago is still an hour.
pub fn format_time_until(then: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let seconds = then.duration_since(now).as_secs() + 1;
    in_one_unit(seconds + seconds / 100)
}

/// Formats a time to come: "in 20s" if it is near, and otherwise by the local clock, as in "at 14:30, in 2h".
pub fn format_coming_time(then: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let seconds = (then.duration_since(now).as_secs_f64().ceil() as i64).max(1);
    let pattern = match seconds {
        ..60 => return format!("in {seconds}s"),
        60..43_200 => "at %H:%M",
        _ => "on %a %-d %b at %H:%M",
    };
    let local_time = then.to_zoned_datetime(jiff::tz::TimeZone::system());
    format!("{}, in {}", local_time.strftime(pattern), format_time_until(then, now))
}

fn in_one_unit(seconds: i64) -> String {
    match seconds.max(0) {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Formats a number of bytes, such as `1.5 KiB`.
pub fn format_size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(4);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power as i32));
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    format!("{} {unit}", number.trim_end_matches(".0"))
}

/// Formats a duration, with less precision the longer it is.
pub fn format_duration(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds @ 10..3600 => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
        seconds if seconds % 86_400 == 0 => count_noun((seconds / 86_400) as usize, "day"),
        seconds => humantime::format_duration(Duration::from_secs(seconds / 60 * 60)).to_string(),
    }
}

pub fn format_milliseconds(count: u64) -> String {
    format_duration(Duration::from_millis(count))
}

/// Adds up the amounts that are known, or returns `None` if none is.
pub fn total_cost(amounts: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    amounts.into_iter().flatten().reduce(|sum, amount| sum + amount).map(round_cost)
}

/// Rounds an amount to a millionth of a dollar, so that sums do not show their rounding errors.
pub fn round_cost(amount: f64) -> f64 {
    // Adding zero turns minus zero, which is the sum of nothing, into zero.
    (amount * 1e6).round() / 1e6 + 0.0
}

/// Formats an amount with two decimals, or with four if it is less than a cent.
pub fn format_dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

/// Formats a number with a noun in the singular or the plural, such as "1 file" or "3 files".
pub fn count_noun(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lists the first few items, and says how many more there are.
pub fn format_short_list(items: &[String]) -> String {
    format_partial_list(items, items.len())
}

/// Lists items as [`format_short_list`] does, where `items` are themselves only some of `total`.
pub fn format_partial_list(items: &[String], total: usize) -> String {
    let shown: Vec<String> =
        items.iter().take(5).map(|item| crate::terminal::escape_line(item)).collect();
    let list = shown.join(", ");
    if total > shown.len() { format!("{list} and {} more", total - shown.len()) } else { list }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations() {
        for (text, seconds) in
            [("60", 3600), ("0.5", 30), ("90s", 90), ("1h 30m", 5400), ("2H", 7200), ("5M", 300)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_secs(seconds)), "{text}");
        }
        for text in ["", "0", "-1", "soon", "inf", "nan", "1e30", "900y"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        assert_eq!(format_duration(Duration::from_millis(1500)), "1.5s");
        assert_eq!(format_duration(Duration::from_secs(1800)), "30m");
    }

    #[test]
    fn sizes() {
        assert_eq!(parse_size("4g"), Ok(4 << 30));
        assert_eq!(parse_size("1.5 GiB"), Ok(3 << 29));
        for text in ["", "0", "-1g", "4x", "g", "1e30"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
        assert_eq!(
            [format_size(0), format_size(1536), format_size(4 << 30)],
            ["0 B", "1.5 KiB", "4 GiB"]
        );
    }
}
