//! The verbs that print something other than a stream of jobs.

use anyhow::Result;
use bytesize::ByteSize;
use grid_cli::{Listing, Tool};
use grid_git::{Overview, RegisteredRoot, Repo, RootReport};
use grid_model::report::{Gate, Gates, word};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_steps::ListedWorktree;
use serde_json::{Value, json};

/// Prints what `act` gives for each substation. One that fails does not stop the others.
fn each_substation(
    tool: &Tool,
    station: &Station,
    only: Option<&str>,
    act: impl Fn(&Repo) -> Result<Value>,
) -> Result<()> {
    let describe = |name: &str| -> Result<Value> {
        let substation = station.substation(name)?;
        let mut record = json!({
            "v": 1, "substation": name, "root": substation.repository.root, "worktrees": substation.worktrees,
        });
        if let Value::Object(fields) = act(&Repo::open(station, &substation)?)? {
            for (key, value) in fields {
                record[key] = value;
            }
        }
        Ok(record)
    };
    for name in station.substation_names() {
        if only.is_some_and(|only| only != name) {
            continue;
        }
        match describe(&name) {
            Ok(record) => tool.print(&record)?,
            Err(error) => tool.complain(&name, &Problem::of(&error)),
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
    let mut rows = Vec::new();
    for name in station.substation_names() {
        let report = RootReport::of(station, &name);
        if let Some(problem) = report.problem.clone() {
            tool.complain(&name, &Problem { code: Code::GitFailed, ..problem });
        }
        let cells = [
            name,
            word(report.freshness),
            report.behind.map(|count| count.to_string()).unwrap_or_default(),
            report.branch.clone().unwrap_or_default(),
            report.root.display().to_string(),
        ];
        rows.push((report, cells));
    }
    listing.records(tool, ["SUBSTATION", "FRESHNESS", "BEHIND", "BRANCH", "ROOT"], rows)
}

pub(crate) fn list(tool: &Tool, station: &Station, listing: Listing) -> Result<()> {
    let mut rows = Vec::new();
    for ListedWorktree { mut job, overview } in grid_steps::list_worktrees(station)? {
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
    let mut rows = Vec::new();
    for entry in grid_steps::salvage(station)? {
        let record = json!({
            "salvage": entry.id, "bead_id": entry.bead, "saved_at": entry.saved_at, "bytes": entry.bytes,
        });
        let saved_at = grid_model::time::shown(entry.saved_at);
        rows.push((
            record,
            [entry.id, entry.bead.to_string(), saved_at, ByteSize(entry.bytes).to_string()],
        ));
    }
    listing.records(tool, ["SALVAGE", "BEAD", "SAVED", "SIZE"], rows)
}
