//! Messages and diffs as the pieces that a pager shows.

use grid_model::text;
use grid_transcripts::{Message, Role};
use ratatui::style::Style;
use serde_json::Value;

use crate::widgets::piece::{Block, Piece};
use crate::widgets::text::field_line;

const SUMMARY_BYTES: usize = 600;
/// A diff is cut into blocks, so that the pager lays out only the part that is in sight.
const DIFF_LINES_PER_BLOCK: usize = 100;

const FOLD_MARK: &str = "▸ ";
const RESULT_MARK: &str = "  └ ";
const DIM: Style = Style::new().dim();

pub(super) fn of_message(message: &Message) -> Block {
    let mut pieces = Vec::new();
    if let Some(reasoning) = message.meta("reasoning") {
        pieces.push(fold(FOLD_MARK, DIM, "thinking", reasoning.into()));
    }
    if let Some(body) = of_body(message) {
        pieces.push(body);
    }
    for call in &message.tool_calls {
        pieces.push(of_tool_call(&call.name, &call.arguments));
    }
    if let Some(error) = message.meta("error") {
        pieces.push(Piece::Plain(error.into(), Style::new().red()));
    }
    let starts_with_text = matches!(pieces.first(), Some(Piece::Markdown(_) | Piece::Prompt(_)));
    if starts_with_text && message.meta("truncated").is_some() {
        pieces.push(Piece::Plain("(cut here; `grid-sessions show` has all of it)".into(), DIM));
    }
    pieces
}

/// A message's text. Only what a person or the agent said is shown unfolded.
fn of_body(message: &Message) -> Option<Piece> {
    let text = message.text();
    if message.role == Role::Tool {
        return Some(of_tool_result(message, text));
    }
    if text.trim().is_empty() {
        return None;
    }
    Some(match (message.role, message.meta("kind")) {
        (Role::Assistant, _) => Piece::Markdown(text),
        (Role::User, None) => Piece::Prompt(text),
        (_, kind) => fold(FOLD_MARK, DIM, &kind.unwrap_or("system").replace('_', " "), text),
    })
}

fn of_tool_result(message: &Message, output: String) -> Piece {
    let mut summary = String::new();
    let mut style = DIM;
    if message.meta("is_error").is_some() {
        summary += "failed: ";
        style = Style::new().red();
    }
    let line_count = output.trim().lines().count();
    if line_count > 1 {
        summary += &format!("({line_count} lines) ");
    }
    summary += output.trim().lines().next().unwrap_or("no output");
    fold(RESULT_MARK, style, &summary, output)
}

fn of_tool_call(name: &str, arguments: &str) -> Piece {
    let input: Value = serde_json::from_str(arguments).unwrap_or(arguments.into());
    let subject = grid_agents::subject(&input);
    let summary = format!("{name} {subject}");
    let fields = input.as_object().into_iter().flatten();
    let fields: String = fields.map(|(key, value)| field_line(key, value) + "\n").collect();
    let whole = if fields.is_empty() { subject } else { fields };
    fold(FOLD_MARK, Style::new().magenta(), &summary, whole)
}

fn fold(mark: &'static str, style: Style, summary: &str, whole: String) -> Piece {
    Piece::Fold { mark, style, summary: text::one_line(text::head(summary, SUMMARY_BYTES)), whole }
}

/// Colours a diff, and leaves out the header lines that only repeat the `diff` line.
pub(crate) fn of_diff(diff: &str) -> Vec<Block> {
    let plain = Style::new();
    let mut is_in_hunk = false;
    let mut pieces = Vec::new();
    for line in diff.lines() {
        let style = if line.starts_with("diff ") {
            is_in_hunk = false;
            plain.bold()
        } else if line.starts_with("@@") {
            is_in_hunk = true;
            plain.cyan()
        } else if is_in_hunk {
            match line.chars().next() {
                Some('+') => plain.green(),
                Some('-') => plain.red(),
                _ => plain,
            }
        } else if ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) {
            continue;
        } else {
            plain
        };
        pieces.push(Piece::Plain(line.into(), style));
    }
    pieces.chunks(DIFF_LINES_PER_BLOCK).map(Vec::from).collect()
}
