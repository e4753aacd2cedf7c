//! Waking the dispatcher when a person or a script has changed something that it waits for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_station::{Pipeline, Station};
use grid_sys::os::Watch;
use grid_sys::{random_hex, store};

/// Each wake-up writes something new into this file.
const FILE: &str = "latest";

fn dir(station: &Station) -> PathBuf {
    station.home.join("wakeup")
}

/// The dispatcher's own steps do not wake it. Its timer makes up for a wake-up that is lost.
pub fn wake_dispatcher(station: &Station) {
    if Pipeline::current(station).is_some()
        && dir(station).exists()
        && let Ok(something_new) = random_hex()
    {
        let _ = store::write_private(&dir(station).join(FILE), something_new.as_bytes());
    }
}

/// Calls `wake` at each wake-up, on a thread that lasts as long as the process.
pub fn on_wakeup(station: &Station, wake: impl Fn() + Send + 'static) -> Result<()> {
    let dir = dir(station);
    store::make_dir(&dir)?;
    let watch = Watch::new(&[&dir]);
    let read = move || std::fs::read(dir.join(FILE)).ok();
    let mut last = read();
    std::thread::spawn(move || {
        loop {
            watch.wait(Duration::MAX);
            let latest = read();
            if latest != last {
                last = latest;
                wake();
            }
        }
    });
    Ok(())
}
