//! Asserts what must hold of everything that is read from agents, models and task files, whatever the input. The fuzz
//! targets call these functions.

use pcc_core::invariants::{split_fields, split_into_chunks, windows_encodings};
use pcc_core::{LogEntry, Outcome, is_safe_relative_path};
use serde_json::Value;

use crate::event::HookEvent;
use crate::meter::{Meter, ModelRequest};
use crate::prices::{Price, Prices};
use crate::stream::{MAX_MESSAGE_CHARS, OutputReader, outcome_of};
use crate::tool::MAX_GROWTH;
use crate::{Agent, plan, prompt, question, tasks};

/// Checks that any output gives events of bounded size that can be logged, and is never judged a success without a
/// result.
pub fn check_agent_output(input: &[u8]) {
    let question = question::find(&String::from_utf8_lossy(input));
    let is_one_short_line = |text: String| {
        text.chars().count() <= question::MAX_QUESTION_CHARS + 1 && !text.contains('\n')
    };
    assert!(question.is_none_or(is_one_short_line));
    for agent in [Agent::default(), Agent::Codex, Agent::Gemini] {
        let mut reader = OutputReader::new(agent, "/workspace".as_ref());
        for event in String::from_utf8_lossy(input).lines().flat_map(|line| reader.read_line(line))
        {
            let max_chars =
                if matches!(event, pcc_core::Event::Said { .. }) { MAX_MESSAGE_CHARS } else { 501 };
            let entry = LogEntry { elapsed_ms: 0, cost_usd: None, event };
            let logged = serde_json::to_value(&entry).unwrap();
            let mut texts = logged.as_object().unwrap().values().filter_map(Value::as_str);
            assert!(texts.all(|text| text.trim_end().chars().count() <= max_chars));
            assert_eq!(serde_json::from_value::<LogEntry>(logged).unwrap(), entry);
        }
        let (outcome, detail) = outcome_of(1, &reader);
        assert!(
            outcome != Outcome::Success
                && detail.is_none_or(|detail| detail.chars().count() <= 301)
        );
        assert!(outcome_of(0, &reader).0 != Outcome::Success || reader.last_result.is_some());
    }
}

/// Checks that any hook event is safe to act on. The input is an event, and the file that it is about.
pub fn check_hook_input(input: &[u8]) {
    let [json, file] = split_fields(input);
    let Some(event) = HookEvent::parse(json.as_bytes()) else { return };
    let is_a_name = |id: &str| is_safe_relative_path(id.as_ref()) && !id.contains(['/', ' ']);
    assert!(event.conversation().is_none_or(|id| is_a_name(id) && !id.starts_with('-')));
    assert!(event.tool_stage().is_some() || event.written_files().is_empty());
    let answer: Value = serde_json::from_str(&event.context_response(&file)).unwrap();
    assert_eq!(answer["hookSpecificOutput"]["additionalContext"], file);
    let after = event.tool.texts_before_and_after(file.as_bytes()).map(|[_, after]| after);
    for text in after.into_iter().chain(event.tool.text_before(file.as_bytes())) {
        assert!(
            text.len() <= json.len() + file.len() + MAX_GROWTH && str::from_utf8(&text).is_ok()
        );
    }
}

/// Checks that a cost is sane, and the same however a response arrives. The input serves as a model's response, and as
/// the request for it.
pub fn check_metering(input: &[u8]) {
    let request = ModelRequest::parse("", input);
    let price = Price { input: 3.0, output: 15.0, cache_read: Some(0.3), ..Price::default() };
    for read in [Meter::read_stream_chunk, Meter::read_body_chunk] {
        let cost = |pieces: &mut dyn Iterator<Item = &[u8]>| {
            let mut meter = Meter::new();
            for piece in pieces {
                read(&mut meter, piece);
            }
            meter.finish();
            meter.cost(&request, price, &Prices::default())
        };
        let whole = cost(&mut [input].into_iter());
        assert_eq!(cost(&mut split_into_chunks(input)), whole);
        assert!(
            [whole, request.max_cost(price)].iter().all(|dollars| (0.0..1e9).contains(dollars))
        );
    }
}

/// Checks that tasks and phases hold only what was written, however the file was saved. The input serves as a list of
/// tasks, and as a plan.
pub fn check_task_file(input: &[u8]) {
    let Ok(text) = prompt::from_bytes(input, "it") else { return };
    let parse = |text: &str| tasks::parse(text).map_err(|error| error.message);
    let parsed = parse(&text);
    for bytes in windows_encodings(&text) {
        assert_eq!(parse(&prompt::from_bytes(&bytes, "it").unwrap()), parsed);
    }
    // Nothing is made up, repeated or put out of order.
    let mut written = text.chars();
    for task in parsed.iter().flat_map(|file| &file.tasks) {
        assert!(!task.prompt.is_empty());
        assert!(task.prompt.chars().all(|letter| written.any(|source| source == letter)));
    }
    if let Ok((title, prompt)) = plan::phase_prompt(&text, "2") {
        assert!(prompt.contains(&title) && prompt.lines().skip(1).all(|line| text.contains(line)));
    }
}
