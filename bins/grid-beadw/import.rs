//! `grid-beadw import`: adding the beads on stdin to the ledger.

use anyhow::Result;
use grid_cli::Tool;
use grid_ledger::Ledger;
use grid_model::{Bead, Job, JsonObjects, Problem, text};

pub(crate) fn run(tool: &Tool, ledger: &Ledger) -> Result<()> {
    let mut objects = tool.records()?;
    let mut malformed = None;
    let mut skipped = 0;
    let beads = std::iter::from_fn(|| {
        loop {
            match objects.next()?.and_then(parse) {
                Ok(Some(bead)) => return Some(bead),
                Ok(None) => skipped += 1,
                Err(problem) => {
                    malformed = Some(problem);
                    return None;
                }
            }
        }
    });
    let count = ledger.import(beads.fuse(), |bead, problem| {
        let mut job = Job::new(bead);
        tool.fail(&mut job, problem);
        tool.emit(&job)
    })?;
    if skipped > 0 {
        tool.say(&format!(
            "imported {count}, and skipped {} with no bead",
            text::counted(skipped, "line")
        ));
    } else {
        tool.say(&format!("imported {count}"));
    }
    match malformed {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

/// Gives nothing for a line of bd's export that is no bead, such as one of its memories.
fn parse((line, json): (usize, String)) -> Result<Option<Bead>, Problem> {
    if let Ok(object) = serde_json::from_str::<Bead>(&json)
        && !["", "issue"].contains(&object.text("_type"))
    {
        return Ok(None);
    }
    Job::parse(&json).map_err(|why| JsonObjects::bad_input(line, why))?.bead().map(Some)
}
