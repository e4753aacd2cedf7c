//! Answers that a poll need not ask for again while nothing that they depend on has changed.

use anyhow::Result;
use grid_model::{Versioned, derived_name};
use grid_station::Station;
use grid_sys::store;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Cached<T> {
    state: String,
    answer: T,
}

impl<T> Versioned for Cached<T> {
    const VERSION: u64 = 1;
}

/// The answer about `subject`, which must be unique among all forges. It is asked for again when
/// `state` has changed.
pub(crate) fn unless_changed<T: Serialize + DeserializeOwned>(
    station: &Station,
    subject: &str,
    state: &str,
    ask: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let path = station.home.join(format!("cache/comments/{}.json", derived_name(&[subject], 32)));
    if let Some(cached) = store::read_cache::<Cached<T>>(&path)
        && cached.state == state
    {
        return Ok(cached.answer);
    }
    let cached = Cached { state: state.into(), answer: ask()? };
    let _ = store::write_cache(&path, &cached);
    Ok(cached.answer)
}
