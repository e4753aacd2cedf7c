//! Messages and diffs as the pieces that a pager shows.

use grid_model::text;
use grid_transcripts::{Message, Role};
use ratatui::style::Style;
use serde_json::Value;

use crate::widgets::pager::Piece;

const SUMMARY_BYTES: usize = 600;
const BLOCK_LINES: usize = 100;

fn fold(mark: &'static str, style: Style, summary: &str, whole: String) -> Piece {
    Piece::Fold { mark, style, summary: text::one_line(text::head(summary, SUMMARY_BYTES)), whole }
}

pub(crate) fn of_message(message: &Message) -> Vec<Piece> {
    let (said, dim, mut pieces) = (message.text(), Style::new().dim(), Vec::new());
    pieces.extend(
        message.meta("reasoning").map(|thought| fold("▸ ", dim, "thinking", thought.into())),
    );
    match (message.role, message.meta("kind")) {
        (Role::Tool, _) => {
            let (has_failed, lines) =
                (message.meta("is_error").is_some(), said.trim().lines().count());
            let more = if lines > 1 { format!("({lines} lines) ") } else { String::new() };
            let summary = format!(
                "{}{more}{}",
                if has_failed { "failed: " } else { "" },
                said.trim().lines().next().unwrap_or("no output")
            );
            pieces.push(fold(
                "  └ ",
                if has_failed { Style::new().red() } else { dim },
                &summary,
                said,
            ));
        }
        _ if said.trim().is_empty() => {}
        (Role::Assistant, _) => pieces.push(Piece::Markdown(said)),
        (Role::User, None) => pieces.push(Piece::Prompt(said)),
        (_, kind) => {
            pieces.push(fold("▸ ", dim, &kind.unwrap_or("system").replace('_', " "), said))
        }
    }
    for call in &message.tool_calls {
        let input: Value =
            serde_json::from_str(&call.arguments).unwrap_or(call.arguments.as_str().into());
        let fields = input.as_object().into_iter().flatten();
        let whole: String = fields
            .map(|(key, value)| {
                format!("{key}: {}\n", value.as_str().map_or(value.to_string(), String::from))
            })
            .collect();
        let subject = grid_agents::subject(&input);
        pieces.push(fold(
            "▸ ",
            Style::new().magenta(),
            &format!("{} {subject}", call.name),
            if whole.is_empty() { subject } else { whole },
        ));
    }
    pieces
        .extend(message.meta("error").map(|error| Piece::Plain(error.into(), Style::new().red())));
    pieces.extend(
        message
            .meta("truncated")
            .filter(|_| matches!(pieces.first(), Some(Piece::Markdown(_) | Piece::Prompt(_))))
            .map(|_| Piece::Plain("(cut here; `grid-sessions show` has all of it)".into(), dim)),
    );
    pieces
}

pub(crate) fn of_diff(diff: &str) -> Vec<Vec<Piece>> {
    let (style, mut is_in_hunk, mut pieces) = (Style::new(), false, Vec::new());
    for line in diff.lines() {
        is_in_hunk = line.starts_with("@@") || is_in_hunk && !line.starts_with("diff ");
        let style = match line.chars().next() {
            Some('d') if line.starts_with("diff ") => style.bold(),
            _ if !is_in_hunk
                && ["index ", "--- ", "+++ "].iter().any(|start| line.starts_with(start)) =>
            {
                continue;
            }
            _ if !is_in_hunk => style,
            Some('@') => style.cyan(),
            Some('+') => style.green(),
            Some('-') => style.red(),
            _ => style,
        };
        pieces.push(Piece::Plain(line.into(), style));
    }
    pieces.chunks(BLOCK_LINES).map(Vec::from).collect()
}
