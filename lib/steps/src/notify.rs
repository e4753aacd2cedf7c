//! Telling the user's notify command.
//!
//! Events wait in an outbox, so that no lock is held while the command runs and a kill loses none.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use grid_model::{AttemptId, Code, Versioned};
use grid_records::pauses::Pause;
use grid_station::{Pipeline, Station};
use grid_sys::{Lock, store};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

/// Whether this process has posted an event.
static HAS_POSTED: AtomicBool = AtomicBool::new(false);

/// A file in the outbox, which is also what the command reads.
#[derive(Serialize)]
struct Notification(Value);

impl Versioned for Notification {
    const VERSION: u64 = 1;
}

fn outbox(station: &Station) -> PathBuf {
    station.home.join("outbox")
}

/// After a kill an event may be delivered twice. Its `id`, made from `subject`, is the same both times.
pub(crate) fn post(station: &Station, event: &str, subject: &str, about: &About, details: Value) {
    if station.settings.notify.command.is_none() {
        return;
    }
    let record = about.bead.as_ref().and_then(|bead| grid_records::read(station, bead).ok());
    let title = record.as_ref().map(|record| record.bead.text("title"));
    let notification = Notification(json!({
        "event": event, "id": format!("{event}:{subject}"), "at": Timestamp::now(),
        "bead_id": about.bead, "session_id": about.session, "title": title, event: details,
    }));
    HAS_POSTED.store(true, Ordering::Relaxed);
    let path = outbox(station).join(format!("{}.json", AttemptId::generate()));
    let _ = store::write(&path, &notification);
}

/// Puts a pause into the trajectory and tells the notify command, unless that has been done.
pub fn announce_pause(station: &Station, pause: &Pause) {
    let entry = Entry::new(Kind::Paused, pause.id(), &About::default(), json!(pause));
    let was_announced = Trajectory::of(station).append(&[entry]).is_ok_and(|added| added == 0);
    if !was_announced {
        post(station, "pause", &pause.id(), &About::default(), json!(pause));
    }
}

pub fn is_pending(station: &Station) -> bool {
    station.settings.notify.command.is_some()
        && store::names(&outbox(station)).is_ok_and(|names| !names.is_empty())
}

/// Delivers the events if this process has posted any. A dispatcher does that for its own steps.
pub fn deliver_own(station: &Station) -> Vec<String> {
    if HAS_POSTED.load(Ordering::Relaxed) && Pipeline::current(station).is_some() {
        deliver(station)
    } else {
        Vec::new()
    }
}

/// Runs the command once for each waiting event, and says what went wrong. Nothing is tried again.
pub fn deliver(station: &Station) -> Vec<String> {
    let mut failures = Vec::new();
    if let Err(error) = empty_outbox(station, &mut failures) {
        failures.push(format!("{error:#}"));
    }
    failures
}

fn empty_outbox(station: &Station, failures: &mut Vec<String>) -> Result<()> {
    // Whoever holds the lock looks again after letting go of it, so no event is left behind.
    while is_pending(station)
        && let Some(_lock) = Lock::try_take(&station.home.join("locks/outbox"))?
    {
        for name in store::names(&outbox(station))? {
            let path = outbox(station).join(name);
            if let Err(error) = run_command(station, &path) {
                let text = format!("{error:#}");
                let note = Entry::unique(Kind::Note, &About::default(), json!({ "text": text }));
                Trajectory::of(station).append_best_effort([note]);
                failures.push(text);
            }
            store::remove(&path)?;
        }
    }
    Ok(())
}

fn run_command(station: &Station, event: &Path) -> Result<()> {
    let settings = &station.settings.notify;
    let command = settings.command.as_deref().unwrap_or("");
    let command = grid_station::own_shell_command(command, |word| station.own_argument(word))?;
    station
        .tool("/bin/sh", &station.repository.root, settings.timeout.0)
        .named("notify.command")
        .args(["-c", &grid_sys::shell::failing_with_any_line(&command)?])
        .stdin(std::fs::read(event)?)
        .checked(Code::StepFailed)?;
    Ok(())
}
