//! Keeps `docs/dashboard.svg` the same as what the dashboard draws. `PCC_UPDATE_DOCS=1` writes it again.

use std::fs;

use pcc_core::process::env_var;
use pcc_core::{DiffStat, Event};
use pcc_repo::backlog::view::Report;
use pcc_repo::views::overview::{Overview, SessionOverview};
use pcc_repo::views::phase::Phase;
use pcc_repo::views::status;
use ratatui::buffer::{Buffer, Cell};
use ratatui::style::{Color, Modifier};
use serde_json::{from_value, json};

use super::tests::{drawn, log, run, session};
use crate::tui::state::State;
use crate::tui::updates::Update;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/dashboard.svg");
const CELL_WIDTH: f64 = 8.4;
const CELL_HEIGHT: usize = 18;
const MARGIN: usize = 10;
const BACKGROUND: &str = "#1c2128";

fn agent(
    name: &str,
    phase: Phase,
    cost: f64,
    [insertions, deletions]: [u64; 2],
) -> SessionOverview {
    let mut agent = session(name, phase);
    agent.row.state = status::State::Ended;
    agent.row.cost_usd = Some(cost);
    agent.changes.stat = DiffStat { files: 1, insertions, deletions };
    agent.run = run(if phase == Phase::Running { "running" } else { "success" }, name, None);
    agent
}

/// Six agents, of which the selected one has a question.
fn example() -> State {
    let question = "Should a cart in two currencies be refused, or converted to euros?";
    let mut sessions = vec![
        agent("currency", Phase::NeedsYou, 0.31, [22, 4]),
        agent("retry-uploads", Phase::NeedsYou, 0.20, [37, 6]),
        agent("move-postgres", Phase::Failed, 0.07, [1, 0]),
        agent("document-api", Phase::Passed, 0.20, [45, 0]),
        agent("add-rate-limit", Phase::Running, 0.46, [15, 1]),
        agent("search", Phase::Running, 0.28, [84, 1]),
    ];
    sessions[0].row.question = Some(question.to_owned());
    sessions[2].run = run("timeout", "Migrate", Some("API Error: 400 overloaded"));
    let task = json!({
        "name": "retry-uploads", "session": "retry-uploads", "state": "needs_you", "awaits_review": true,
        "reason": "it waits for your review", "runs": 1, "task": "", "after": [], "touches": [], "goal": "land",
        "warnings": [],
    });
    let backlog = Report { tasks: vec![from_value(task).unwrap()], ..Report::default() };

    let mut state = State::new("shop");
    state.apply(Update::Overview(Ok(Overview { sessions, backlog, ..Overview::default() })));
    let tool = |name: &str, detail: &str| Event::Tool { name: name.into(), detail: detail.into() };
    let said = |text: &str| Event::Said { text: text.into() };
    let steps = [
        tool("Read", "src/cart.py"),
        tool("Edit", "src/prices.py"),
        tool("Bash", "make test"),
        said("Each price now has a currency, and the tests pass."),
    ];
    log(&mut state, "currency", steps);
    log(&mut state, "document-api", [said("The README now covers both routes.")]);
    log(&mut state, "add-rate-limit", [tool("Bash", "make test-slow")]);
    log(&mut state, "search", [tool("Edit", "src/index.py")]);
    state
}

fn colour(cell: &Cell) -> &'static str {
    match cell.fg {
        Color::Red => "#f47067",
        Color::Green => "#6bc46d",
        Color::Yellow => "#e3b341",
        Color::Cyan => "#56c8d8",
        _ if cell.modifier.contains(Modifier::DIM) => "#8b949e",
        _ => "#d6dde5",
    }
}

/// Renders neighbouring cells that have one style.
fn render_cells(cells: &[Cell], column: usize, row: usize) -> String {
    let x = |column: usize| MARGIN as f64 + column as f64 * CELL_WIDTH;
    let width = |count: usize| count as f64 * CELL_WIDTH;
    let top = MARGIN + row * CELL_HEIGHT;
    let mut svg = String::new();
    let mut fill = colour(&cells[0]);
    if cells[0].modifier.contains(Modifier::REVERSED) {
        svg += &format!(
            "<rect x=\"{:.1}\" y=\"{top}\" width=\"{:.1}\" height=\"{CELL_HEIGHT}\" fill=\"{fill}\"/>\n",
            x(column),
            width(cells.len())
        );
        fill = BACKGROUND;
    }

    // A viewer collapses white space, so each part between two spaces is placed by itself.
    let weight =
        if cells[0].modifier.contains(Modifier::BOLD) { " font-weight=\"bold\"" } else { "" };
    let text: String = cells.iter().map(Cell::symbol).collect();
    let mut start = column;
    for part in text.split("  ") {
        let words = part.trim();
        if !words.is_empty() {
            svg += &format!(
                "<text x=\"{:.1}\" y=\"{}\" fill=\"{fill}\"{weight} textLength=\"{:.1}\">{}</text>\n",
                x(start + usize::from(part.starts_with(' '))),
                top + 14,
                width(words.chars().count()),
                words.replace('&', "&amp;").replace('<', "&lt;")
            );
        }
        start += part.chars().count() + 2;
    }
    svg
}

fn render(screen: &Buffer) -> String {
    let columns = usize::from(screen.area.width);
    let width = (columns as f64 * CELL_WIDTH).ceil() as usize + 2 * MARGIN;
    let height = usize::from(screen.area.height) * CELL_HEIGHT + 2 * MARGIN;
    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"'DejaVu Sans Mono',Menlo,Consolas,monospace\" font-size=\"14\">\n\
         <title>git pcc dashboard</title>\n\
         <rect width=\"{width}\" height=\"{height}\" rx=\"6\" fill=\"{BACKGROUND}\"/>\n"
    );
    for (row, line) in screen.content.chunks(columns).enumerate() {
        let mut column = 0;
        for cells in line.chunk_by(|one, other| one.style() == other.style()) {
            svg += &render_cells(cells, column, row);
            column += cells.len();
        }
    }
    svg + "</svg>\n"
}

#[test]
fn the_picture_in_the_docs_is_current() {
    let picture = render(drawn(&mut example(), 92, 19).buffer());
    if env_var("PCC_UPDATE_DOCS").is_some() {
        fs::write(FILE, &picture).unwrap();
    }
    assert!(fs::read_to_string(FILE).unwrap() == picture, "{FILE} is stale; set PCC_UPDATE_DOCS=1");
}
