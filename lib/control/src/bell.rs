//! Waking the dispatcher when a person or a script has changed something that it waits for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use grid_station::{Pipeline, Station};
use grid_sys::os::Watch;
use grid_sys::{random_hex, store};

fn dir(station: &Station) -> PathBuf {
    station.home.join("bell")
}

/// The dispatcher's own steps do not ring, and its slow timer makes up for a ring that is lost.
pub fn ring(station: &Station) {
    if Pipeline::current(station).is_some() && dir(station).exists() {
        let _ = random_hex()
            .and_then(|news| store::write_private(&dir(station).join("rung"), news.as_bytes()));
    }
}

/// Calls `hear` at each ring, on a thread of its own, for as long as that says to go on.
pub(crate) fn listen(station: &Station, hear: impl Fn() -> bool + Send + 'static) -> Result<()> {
    let dir = dir(station);
    store::make_dir(&dir)?;
    let (watch, read) = (Watch::new(&[&dir]), move || std::fs::read(dir.join("rung")).ok());
    let mut last = read();
    std::thread::spawn(move || {
        loop {
            watch.wait(Duration::MAX);
            if std::mem::replace(&mut last, read()) != last && !hear() {
                return;
            }
        }
    });
    Ok(())
}
