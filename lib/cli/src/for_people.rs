//! A job as a step prints it on a terminal.

use grid_model::report::{Exit, Land, Pr, Reap, Session, Worktree, word};
use grid_model::{Job, text};
use serde_json::Value;

fn words(value: impl serde::Serialize) -> String {
    word(value).replace('_', " ")
}

fn agent(job: &Job) -> Option<String> {
    let Ok(Some(exit)) = job.get::<Exit>() else {
        let session = job.get::<Session>().ok()??;
        return session.attempt_id.map(|_| format!("started, in the session {}", session.id));
    };
    Some(match exit.usage {
        Some(used) => format!("{}, and used {used}", words(exit.outcome)),
        None => words(exit.outcome),
    })
}

fn landing(land: &Land) -> String {
    match &land.head {
        Some(head) => format!("{}, at {}", words(land.outcome), text::short(head)),
        None => words(land.outcome),
    }
}

fn reaping(reap: &Reap) -> String {
    match &reap.salvage {
        Some(salvage) => {
            format!("{}; `{}` brings its work back", words(reap.outcome), salvage.restore)
        }
        None => words(reap.outcome),
    }
}

fn standing(standing: &Value) -> String {
    match standing["reason"].as_str() {
        Some(reason) => format!("{}: {reason}", words(&standing["stage"])),
        None => words(&standing["stage"]),
    }
}

pub(crate) fn described(job: &Job) -> String {
    let bead = job.bead().unwrap_or_default();
    let key = |name| job.key::<Value>(name).filter(|value| !value.is_null());
    let reap = job.get::<Reap>().ok().flatten();
    let worktree = job.get::<Worktree>().ok().flatten();
    let pr = job.get::<Pr>().ok().flatten();
    let parts = [
        ("bead", Some(bead.text("status").replace('_', " "))),
        (
            "worktree",
            reap.as_ref().map(reaping).or(worktree.map(|it| it.path.display().to_string())),
        ),
        ("agent", agent(job)),
        ("landing", job.get::<Land>().ok().flatten().as_ref().map(landing)),
        ("critic", key("critique").map(|critique| words(&critique["verdict"]))),
        ("proposal", pr.and_then(|pr| Some(format!("{}, {}", pr.name()?, words(pr.state))))),
        ("stage", key("standing").as_ref().map(standing)),
        ("next", key("standing").and_then(|it| Some(it["next"].as_str()?.into()))),
        ("error", job.error().map(|error| error.code)),
    ];
    let mut lines = vec![format!("{}  {}", bead.text("id"), text::one_line(bead.text("title")))];
    for (name, part) in parts {
        if let Some(part) = part.filter(|part| !part.is_empty()) {
            lines.push(format!("  {name:9} {}", text::one_line(&part)));
        }
    }
    text::inert(&lines.join("\n")) + "\n"
}
