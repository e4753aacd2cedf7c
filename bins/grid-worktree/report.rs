//! The verbs that print something other than a stream of jobs.

use anyhow::Result;
use bytesize::ByteSize;
use grid_cli::{Listing, Tool};
use grid_git::{Overview, RegisteredRoot, Repo, RootReport};
use grid_model::Problem;
use grid_model::report::{Gate, Gates, word};
use grid_station::{Station, Substation};
use serde_json::{Value, json};

/// Prints what `act` gives for each substation. One that fails does not stop the others.
fn each_substation(
    tool: &Tool,
    station: &Station,
    only: Option<&str>,
    act: impl Fn(&Repo) -> Result<Value>,
) -> Result<()> {
    for name in
        station.substation_names().iter().filter(|name| only.is_none_or(|only| only == *name))
    {
        let describe = |substation: Substation| -> Result<Value> {
            let mut record = json!({ "v": 1, "substation": name, "root": substation.repository.root, "worktrees": substation.worktrees });
            if let (Value::Object(record), Value::Object(more)) =
                (&mut record, act(&Repo::open(station, &substation)?)?)
            {
                record.extend(more);
            }
            Ok(record)
        };
        match station.substation(name).and_then(describe) {
            Ok(record) => tool.print(&record)?,
            Err(error) => tool.complain(name, &Problem::of(&error)),
        }
    }
    Ok(())
}

pub(crate) fn register(tool: &Tool, station: &Station, only: Option<&str>) -> Result<()> {
    each_substation(tool, station, only, |repo| {
        let RegisteredRoot { base, base_sha } = repo.register_root()?;
        Ok(json!({ "remote": base.remote, "base": base.branch, "base_sha": base_sha }))
    })
}

pub(crate) fn warm(tool: &Tool, station: &Station, count: usize) -> Result<()> {
    each_substation(tool, station, None, |repo| {
        let spares = tool.with_progress(|| "making spares".into(), || repo.warm(count))?;
        if spares == 0 && count > 0 {
            tool.say(
                "no spares are kept with core.sparseCheckout, core.splitIndex or core.ignoreStat",
            );
        }
        Ok(json!({ "spares": spares }))
    })
}

pub(crate) fn check(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let row = |name: &String| {
        let report = RootReport::of(station, name);
        report.problem.iter().for_each(|problem| {
            tool.complain(name, &Problem { code: grid_model::Code::GitFailed, ..problem.clone() })
        });
        let (behind, branch) =
            (report.behind.map(|count| count.to_string()), report.branch.clone());
        let cells = [
            name.clone(),
            word(report.freshness),
            behind.unwrap_or_default(),
            branch.unwrap_or_default(),
            report.root.display().to_string(),
        ];
        (report, cells)
    };
    listing.records(
        tool,
        ["SUBSTATION", "FRESHNESS", "BEHIND", "BRANCH", "ROOT"],
        station.substation_names().iter().map(row).collect(),
    )
}

pub(crate) fn list(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let mut rows = Vec::new();
    for (mut job, overview) in grid_control::list_worktrees(station)? {
        let bead = job.id()?.to_string();
        let cells = match overview {
            Ok(overview) => {
                job.set_key("worktree", &overview);
                overview_cells(bead, &overview)
            }
            Err(problem) => {
                tool.fail(&mut job, problem);
                let mut cells: [String; 6] = Default::default();
                cells[0] = bead;
                cells
            }
        };
        rows.push((job, cells));
    }
    listing.jobs(tool, ["BEAD", "BRANCH", "AHEAD", "BEHIND", "SIZE", "GATES"], rows)
}

fn overview_cells(bead: String, overview: &Overview) -> [String; 6] {
    let count = |count: Option<u64>| count.map_or("?".into(), |count| count.to_string());
    [
        bead,
        overview.checked_out.clone().unwrap_or("(detached)".into()),
        count(overview.ahead),
        count(overview.behind),
        ByteSize(overview.bytes).to_string(),
        gates_cell(overview.gates),
    ]
}

/// Names the gates that would block a reap. A gate that could not be probed gets a question mark.
fn gates_cell(gates: Gates) -> String {
    let named = [
        ("uncommitted", gates.uncommitted),
        ("unpushed", gates.unpushed),
        ("stashed", gates.stashed),
    ];
    let mut blocking = Vec::new();
    for (name, gate) in named {
        match gate {
            Gate::Clear => {}
            Gate::Present => blocking.push(name.to_owned()),
            Gate::ProbeError => blocking.push(format!("{name}?")),
        }
    }
    if blocking.is_empty() { "clear".into() } else { blocking.join(", ") }
}

pub(crate) fn salvage(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let rows = grid_control::salvage(station)?.into_iter().map(|entry| {
        let cells = [entry.id.clone(), entry.bead.to_string(), format!("{:.0}", entry.saved_at), ByteSize(entry.bytes).to_string()];
        (json!({ "salvage": entry.id, "bead_id": entry.bead, "saved_at": entry.saved_at, "bytes": entry.bytes }), cells)
    });
    listing.records(tool, ["SALVAGE", "BEAD", "SAVED", "SIZE"], rows.collect())
}
