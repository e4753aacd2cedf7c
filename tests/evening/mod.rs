//! Setting a station up, getting work in, the forecast, and steering it.

mod forecast;
mod init;
mod plans;
mod pruning;
mod steering;

use crate::support::Station;

pub(crate) const DRAIN: &str = "grid-dispatch --drain";

/// Keeps its prompt. Then it runs `~/BEAD.EPOCH`, or else adds its epoch to a file named after the bead.
const AGENT: &str = r#"turn=$GRID_BEAD_ID.$GRID_RUNTIME_EPOCH; cat >~/$turn.prompt
    if test -e ~/$turn; then . ~/$turn; else echo $GRID_RUNTIME_EPOCH >>$GRID_BEAD_ID; fi"#;

pub(crate) fn station() -> Station {
    Station::new()
        .set_text("recovery.backoff", "10ms")
        .set_text("recovery.retry_wait", "10ms")
        .agent(AGENT)
}

/// What the agent was told in a turn, such as `app-1.2`.
#[track_caller]
pub(crate) fn prompt(station: &Station, turn: &str) -> String {
    station.ok(&format!("cat ~/{turn}.prompt")).stdout
}

/// Expects each of these texts, in this order. A line break and the blanks around it count as one blank.
#[track_caller]
pub(crate) fn assert_in_order(shown: &str, texts: &[&str]) {
    let squeezed = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let all = squeezed(shown);
    let mut rest = all.as_str();
    for text in texts {
        let Some((_, after)) = rest.split_once(&squeezed(text)) else {
            panic!("expected {text:?} next in\n{shown}");
        };
        rest = after;
    }
}
