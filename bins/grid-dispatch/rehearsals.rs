//! Rehearsing whenever the branches in review have changed and a job slot is idle.

use std::thread::Scope;
use std::time::{Duration, Instant};

use anyhow::Result;
use grid_model::rehearsal::Rehearsal;
use grid_model::{Code, Problem};
use grid_station::Station;

use crate::backlog::run_listing;
use crate::context::{Context, Message, Until};

/// Other people move the base too. A rehearsal that finds it unmoved verifies nothing.
const LONGEST_PAUSE: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub(crate) struct Rehearsals {
    pub(crate) is_running: bool,
    /// The heads that the latest rehearsal began with, and when that was.
    latest: Option<(Vec<String>, Instant)>,
}

impl Rehearsals {
    /// `heads` are those of the branches in review, if this is a good moment for a rehearsal.
    pub(crate) fn start_if_due<'scope, 'a>(
        &mut self,
        scope: &'scope Scope<'scope, 'a>,
        context: &'a Context<'a>,
        heads: Option<&Vec<String>>,
    ) {
        let Some(heads) = heads.filter(|heads| heads.len() > 1) else { return };
        let is_current = self.latest.as_ref().is_some_and(|(rehearsed, began)| {
            rehearsed == heads && began.elapsed() < LONGEST_PAUSE
        });
        if self.is_running || is_current || context.until == Until::Once || context.is_stopping() {
            return;
        }
        self.is_running = true;
        self.latest = Some((heads.clone(), Instant::now()));
        scope.spawn(move || context.send(Message::Rehearsed(rehearse(&context.station()))));
    }

    /// Takes in a rehearsal's end, and gives what there is to say of it.
    pub(crate) fn on_finished(&mut self, result: Result<Vec<Rehearsal>>) -> String {
        self.is_running = false;
        let mut lines = Vec::new();
        match result {
            Ok(rehearsals) => lines.extend(rehearsals.iter().flat_map(describe)),
            Err(error) => {
                let problem = Problem::of(&error);
                if problem.code == Code::Killed {
                    self.latest = None;
                }
                lines.push(format!("the rehearsal could not be held: {problem}"));
            }
        }
        lines.join("\n")
    }
}

fn rehearse(station: &Station) -> Result<Vec<Rehearsal>> {
    let output = run_listing(station, &["grid-stack", "rehearse", "--mend", "--json"])?;
    let mut rehearsals = Vec::new();
    for line in output.text().lines() {
        match serde_json::from_str(line) {
            Ok(rehearsal) => rehearsals.push(rehearsal),
            Err(_) => {
                return Err(failure_in(line).unwrap_or(output.failure(Code::StepFailed)).into());
            }
        }
    }
    Ok(rehearsals)
}

/// The error that a tool prints when it has failed as a whole.
fn failure_in(line: &str) -> Option<Problem> {
    serde_json::from_str::<grid_model::report::ToolFailure>(line).ok().map(|it| it.error.into())
}

fn describe(rehearsal: &Rehearsal) -> Vec<String> {
    let mut lines = vec![format!("rehearsal: {}", rehearsal.verdict())];
    for clash in &rehearsal.clashes {
        let remedy = if clash.mended { ", and is restacked" } else { "" };
        lines.push(format!("rehearsal: {}{remedy}", clash.describe(&rehearsal.base)));
    }
    lines
}
