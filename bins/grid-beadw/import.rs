//! `grid-beadw import`: adding the beads on stdin to the ledger.

use anyhow::Result;
use grid_cli::Tool;
use grid_ledger::{ImportOutcome, ImportedLine, Ledger};
use grid_model::{Bead, Job, JsonObjects, Problem, text};

pub(crate) fn run(tool: &Tool, ledger: &Ledger) -> Result<()> {
    // All is read first, so that a slow writer of the input holds up no other tool.
    let mut lines = Vec::new();
    let mut malformed = None;
    let mut skipped = 0;
    for object in tool.records()? {
        match object.and_then(parse) {
            Ok(Some(line)) => lines.push(line),
            Ok(None) => skipped += 1,
            Err(problem) => {
                malformed = Some(problem);
                break;
            }
        }
    }
    if !lines.is_empty() {
        ledger.import(&mut lines)?;
    }

    let mut summary = format!("imported {}", lines.iter().filter(|it| !it.is_refused()).count());
    if skipped > 0 {
        summary += &format!(", and skipped {} with no bead", text::counted(skipped, "line"));
    }
    for line in lines {
        report(tool, line)?;
    }
    tool.say(&summary);
    match malformed {
        Some(problem) => Err(problem.into()),
        None => Ok(()),
    }
}

/// Gives nothing for a line of bd's export that is no bead, such as one of its memories.
fn parse((number, json): (usize, String)) -> Result<Option<ImportedLine>, Problem> {
    if let Ok(object) = serde_json::from_str::<Bead>(&json)
        && !["", "issue"].contains(&object.text("_type"))
    {
        return Ok(None);
    }
    let job = Job::parse_with_any_bead(&json).map_err(|why| JsonObjects::bad_input(number, why))?;
    let bead = job.bead().map_err(|problem| JsonObjects::bad_input(number, problem))?;
    Ok(Some(ImportedLine::new(number, bead)))
}

fn report(tool: &Tool, line: ImportedLine) -> Result<()> {
    match line.outcome {
        ImportOutcome::Taken(remarks) => {
            for remark in remarks {
                tool.say(&format!(
                    "{}: input line {}: {remark}",
                    line.bead.text("id"),
                    line.number
                ));
            }
            Ok(())
        }
        ImportOutcome::Refused(problem) => {
            let mut job = Job::new(&line.bead);
            tool.fail(&mut job, problem);
            tool.emit(&job)
        }
    }
}
