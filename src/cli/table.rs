//! Aligned columns.

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use super::output::{DIM, paint, width};
use crate::model::terminal;

const SHORTEST_CUT: usize = 20;

pub type Cell = (Style, String);

pub fn plain(text: impl Into<String>) -> Cell {
    (Style::new(), text.into())
}

/// On a terminal, long cells are cut, and then the last columns are left out, where they would not fit.
pub fn render<const N: usize>(headings: [&str; N], rows: Vec<[Cell; N]>) -> String {
    let clean = |row: [Cell; N]| row.map(|(style, text)| (style, terminal::line(&text)));
    let rows: Vec<_> =
        [headings.map(|text| (DIM, text.to_owned()))].into_iter().chain(rows).map(clean).collect();
    let mut widths: Vec<usize> = (0..N)
        .map(|column| rows.iter().map(|row| row[column].1.width()).max().unwrap_or(0))
        .collect();
    let room = width(std::io::stdout()).unwrap_or(usize::MAX);
    let total = |widths: &[usize]| widths.iter().map(|width| width + 2).sum::<usize>() - 2;
    let narrowest: Vec<usize> = widths.iter().map(|width| SHORTEST_CUT.min(*width)).collect();
    widths.truncate((1..=N).rfind(|count| total(&narrowest[..*count]) <= room).unwrap_or(1));
    while total(&widths) > room {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
    }
    let line = |row: &[Cell; N]| {
        let cells = row.iter().zip(&widths).map(|((style, text), width)| {
            let text = cut(text, *width);
            paint(*style, &text) + &" ".repeat(width.saturating_sub(text.width()))
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

fn cut(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let ends = text.char_indices().map(|(at, _)| at).take_while(|at| text[..*at].width() < width);
    format!("{}…", &text[..ends.last().unwrap_or(0)])
}
