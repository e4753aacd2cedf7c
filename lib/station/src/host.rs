//! Keeping a station to one host, even where other hosts can see its files.
//!
//! SQLite's WAL mode needs shared memory, and a pid means nothing on another host.

use std::path::Path;

use anyhow::{Result, bail};
use grid_model::{Code, Versioned};
use grid_sys::store;
use serde::{Deserialize, Serialize};

const FILE: &str = "host.json";

#[derive(Serialize, Deserialize)]
struct Owner {
    host: String,
}

impl Versioned for Owner {
    const VERSION: u64 = 1;
}

/// This host's name.
pub fn name() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

/// Makes this host the owner of the station in `home`, unless it has one.
pub fn claim(home: &Path) -> Result<()> {
    let path = home.join(FILE);
    if !store::exists(&path)? {
        store::create(&path, &Owner { host: name() })?;
    }
    Ok(())
}

/// Refuses if another host owns the station in `home`.
pub fn ensure_owner(home: &Path) -> Result<()> {
    let path = home.join(FILE);
    if let Some(Owner { host }) = store::read(&path)?
        && host != name()
    {
        bail!(
            Code::OtherHost
                .error(format!("this station belongs to the host {host}, and this is {}", name()))
                .hint(format!(
                    "run grid there; if the station has moved, delete {}",
                    path.display()
                ))
        );
    }
    Ok(())
}
