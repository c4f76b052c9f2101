//! The flags of `git pcc stats`.

use clap::Args;
use pcc_core::units;

#[derive(Args)]
pub struct StatsArgs {
    /// How many months, this one included
    #[arg(long, value_name = "N", default_value = "6", value_parser = units::parse_count)]
    pub months: u32,
    /// Only this month, such as 2026-03
    #[arg(long, value_parser = month, conflicts_with = "months")]
    pub month: Option<String>,
    /// Print CSV, with a row for each month, provider and repository
    #[arg(long)]
    pub csv: bool,
}

fn month(text: &str) -> Result<String, &'static str> {
    let first = format!("{text}-01")
        .parse::<jiff::civil::Date>()
        .map_err(|_| "expected a month such as 2026-03")?;
    Ok(first.strftime("%Y-%m").to_string())
}
