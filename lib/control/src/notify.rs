//! Telling the user's notify command. Events wait in an outbox, so no lock is held while it runs and
//! a kill loses none.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use grid_model::{AttemptId, Code, Problem};
use grid_station::Station;
use grid_sys::{Lock, store};
use grid_trajectory::{About, Entry, Kind, Trajectory};
use serde_json::{Value, json};

static HAS_POSTED: AtomicBool = AtomicBool::new(false);

/// Whether this process has posted an event.
pub fn has_posted() -> bool {
    HAS_POSTED.load(Ordering::Relaxed)
}

fn outbox(station: &Station) -> PathBuf {
    station.home.join("outbox")
}

/// An event may be delivered twice after a kill, and has the same `id` both times.
pub(crate) fn post(station: &Station, event: &str, subject: &str, about: &About, more: Value) {
    if station.settings.notify.command.is_none() {
        return;
    }
    let title = about
        .bead
        .as_ref()
        .and_then(|bead| station.recall_part::<grid_model::Bead>(bead).ok()?)
        .map(|bead| bead.text("title").to_owned());
    let mut whole = json!({
        "event": event, "id": format!("{event}:{subject}"), "at": jiff::Timestamp::now(),
        "bead_id": about.bead, "session_id": about.session, "title": title,
    });
    whole[event] = more;
    HAS_POSTED.store(true, Ordering::Relaxed);
    let _ = store::write(
        &outbox(station).join(format!("{}.json", AttemptId::generate())),
        &Notification(whole),
    );
}

/// A file in the outbox.
#[derive(serde::Serialize)]
struct Notification(Value);

impl grid_model::Versioned for Notification {
    const VERSION: u64 = 1;
}

pub(crate) fn is_pending(station: &Station) -> bool {
    store::names(&outbox(station)).is_ok_and(|names| !names.is_empty())
}

/// Runs the command once for each waiting event, and gives what went wrong. Nothing is tried again.
pub fn deliver(station: &Station) -> Vec<String> {
    let (settings, mut failures) = (&station.settings.notify, Vec::new());
    let Some(command) = &settings.command else { return failures };
    let mut send_all = || -> Result<()> {
        // Whoever holds the lock looks again after letting go of it.
        while is_pending(station)
            && let Some(_lock) = Lock::try_take(&station.home.join("locks/outbox"))?
        {
            for path in
                store::names(&outbox(station))?.iter().map(|name| outbox(station).join(name))
            {
                let run = station
                    .tool("/bin/sh", &station.repository.root, settings.timeout.0)
                    .named("notify.command");
                if let Err(error) =
                    run.args(["-c", command]).stdin(std::fs::read(&path)?).checked(Code::StepFailed)
                {
                    let text = Problem::of(&error).message;
                    Trajectory::of(station).append_best_effort([Entry::unique(
                        Kind::Note,
                        &About::default(),
                        json!({ "text": text }),
                    )]);
                    failures.push(text);
                }
                store::remove(&path)?;
            }
        }
        Ok(())
    };
    let broken = send_all().err();
    failures.into_iter().chain(broken.map(|error| format!("{error:#}"))).collect()
}
